import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest

from ranklens_pipeline.storage.decisions import read_decisions
from ranklens_pipeline.storage.store import Store
from tests.pipeline.projects import copy_project, labels_project
from tests.pipeline.test_demo import break_request_ids, feedback_days

pytestmark = pytest.mark.services

CTRL_C_ONCE = """
import os, pathlib, signal, time
from ranklens_pipeline import register_metric

@register_metric(bounds=(0, 1))
def best_first(lists):
    pressed = pathlib.Path(__file__).with_name("pressed")
    if not pressed.exists():
        pressed.touch()
        os.killpg(0, signal.SIGINT)
        time.sleep(60)
    return lists.matrix(1)[:, 0] == 3
"""


@contextmanager
def served(config, **options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "ranklens_pipeline", "ui", "--config", config, "--port", port]
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as server:
        try:
            yield server, port
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


def assert_ends_cleanly(server):
    """The output closes only when the last process that the server started has ended."""
    printed, _ = server.communicate(timeout=180)
    assert server.returncode == 0
    assert "Traceback" not in printed


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def browsing(port):
    from playwright.sync_api import sync_playwright

    wait_until(lambda: is_listening(port))
    address = f"http://127.0.0.1:{port}"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=address, viewport={"width": 1700, "height": 950})
        page.route(
            lambda url: url.startswith("http") and not url.startswith(address),
            lambda route: route.abort(),
        )
        page.set_default_timeout(120_000)
        yield page


def test_the_ui_shows_the_graph_the_runs_and_a_failed_check(gate, demo, tmp_path):
    config = copy_project(demo / "ranklens.yaml", tmp_path)
    break_request_ids(feedback_days(config)[-1])
    assert gate(config, "--candidate", "better").code == 3
    with served(config) as (_, port), browsing(port) as page:
        groups = ",".join(f"global@global:{name}" for name in ("events", "labels", "decision"))
        page.goto(f"/asset-groups?expanded={groups}")
        for table in ("impression_log", "qrels", "segment_comparison", "release_decision"):
            page.get_by_text(table, exact=True).first.wait_for(state="attached")

        page.goto("/runs")
        page.get_by_text("mobile_regression").first.wait_for()

        page.goto("/assets/impression_log?view=checks")
        page.get_by_text("drop_counts").first.wait_for()
        page.get_by_text("Failed").first.wait_for()
        page.get_by_text("remedy").first.wait_for()
        assert "2025-09-14" in page.inner_text("body")


def test_stopping_in_mid_run_leaves_nothing_behind_and_loses_no_verdict(tmp_path):
    def recorded():
        return [record.verdict for record in read_decisions(Store(tmp_path / ".ranklens"))[0]]

    (tmp_path / "keyboard.py").write_text(CTRL_C_ONCE)
    triggers = {"settle": "0s", "interval": "1s"}
    config = labels_project(tmp_path, metrics=["keyboard:best_first"], triggers=triggers)
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with served(config, **output) as (server, _):
        assert_ends_cleanly(server)
    assert (tmp_path / "pressed").exists()
    assert recorded() == []
    with served(config, **output) as (server, _):
        wait_until(recorded)
        server.terminate()
        assert_ends_cleanly(server)
    assert recorded() == ["ship"]
