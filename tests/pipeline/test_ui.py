import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest

from tests.pipeline.projects import copy_project
from tests.pipeline.test_demo import break_request_ids, feedback_days

pytestmark = pytest.mark.services


@contextmanager
def served(config):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "ranklens_pipeline", "ui", "--config", config, "--port", port]
    with subprocess.Popen(list(map(str, command)), start_new_session=True) as server:
        try:
            deadline = time.monotonic() + 240
            while not is_listening(port):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.3)
            yield f"http://127.0.0.1:{port}"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def browsing(address):
    from playwright.sync_api import sync_playwright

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
    with served(config) as address, browsing(address) as page:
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
