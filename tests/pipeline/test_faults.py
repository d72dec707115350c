import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import dagster as dg
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ranklens_pipeline.assets.tables import step_errors
from ranklens_pipeline.automation.interrupts import was_interrupted
from ranklens_pipeline.config.events import DuckDBSettings
from ranklens_pipeline.pipeline import Pipeline
from ranklens_pipeline.pipeline.decision import decide_candidate
from ranklens_pipeline.pipeline.steps import gate_tables
from ranklens_pipeline.storage.engines import DuckDB
from tests.pipeline.faults import assert_nothing_partial, decisions_of, kill_gate, start_gate
from tests.pipeline.projects import edit_config, labels_project, reasons, verdicts, write_run


def history(ranklens, config):
    return ranklens("history", "--config", config, "--format", "json").json


def replace_candidate(config, order):
    write_run(config.parent / "runs" / "candidates" / "next.trec", order)


def test_killed_runs_leave_nothing_partial_and_the_next_decides_the_same(gate, tmp_path):
    undisturbed = gate(labels_project(tmp_path / "calm")).json["rows"][0]
    config, rng = labels_project(tmp_path / "killed"), random.Random(0)
    for after_tables in (2, 7, 10):
        assert kill_gate(config, after_tables=after_tables, delay=rng.uniform(0, 0.05))
        assert_nothing_partial(config)
    resumed = gate(config).json["rows"][0]
    assert [resumed[k] for k in ("id", "reasons", "look")] == [
        undisturbed[k] for k in ("id", "reasons", "look")
    ]


def test_two_gates_at_once_make_one_decision(ranklens, tmp_path):
    config = labels_project(tmp_path)
    first, second = map(decisions_of, [start_gate(config), start_gate(config)])
    assert first == second
    assert [row["verdict"] for row in history(ranklens, config)["rows"]] == ["ship"]


def test_two_runs_may_build_the_same_table(tmp_path):
    config = labels_project(tmp_path)
    with Pipeline(config) as one, Pipeline(config) as other:
        assert not other.is_built("label_batches")
        entry = one.materialize("label_batches")
        assert other._build(other.steps["label_batches"], entry.address).folder == entry.folder
        assert entry.value.table.num_rows == 160


def test_a_full_disk_ships_nothing_and_loses_no_decision(gate, ranklens, tmp_path):
    def leave_no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    config = labels_project(tmp_path, candidate="reversed")
    assert gate(config).code == 4
    replace_candidate(config, "ideal")
    with start_gate(config, preexec_fn=leave_no_room) as cramped:
        out, err = cramped.communicate()
    assert cramped.returncode in (1, 3)
    assert '"verdict": "ship"' not in out
    assert "Traceback" not in err
    assert_nothing_partial(config)
    assert gate(config).code == 0
    assert [row["verdict"] for row in history(ranklens, config)["rows"]] == ["block", "ship"]


def test_an_input_replaced_before_the_verdict_is_invalid(gate, tmp_path):
    config = labels_project(tmp_path)
    with Pipeline(config) as pipeline:
        for table in gate_tables(pipeline.steps)[:-1]:
            pipeline.materialize(table, "next")
        replace_candidate(config, "reversed")
        record = decide_candidate(pipeline, "next")
    assert record.verdict == "invalid"
    assert gate(config).code == 4


def test_an_input_replaced_after_its_digest_is_never_stored_under_it(gate, tmp_path):
    config = labels_project(tmp_path, candidate="reversed")
    with Pipeline(config) as pipeline:
        pipeline.address("candidate_run", "next")
        replace_candidate(config, "ideal")
        with pytest.raises(Exception, match="changed while it was in use"):
            pipeline.materialize("candidate_run", "next")
    replace_candidate(config, "reversed")
    assert gate(config).code == 4


def test_a_truncated_parquet_input_is_invalid(gate, tmp_path):
    config = labels_project(tmp_path)
    path = tmp_path / "labels" / "second.parquet"
    pq.write_table(pa.table({"query_id": ["q0"], "doc_id": ["best"], "relevance": [3]}), path)
    path.write_bytes(path.read_bytes()[:-20])
    printed = gate(config)
    assert (printed.code, verdicts(printed)) == (3, {"next": "invalid"})
    assert "second.parquet" in reasons(printed)


def test_damaged_tables_are_built_again(gate, tmp_path):
    config = labels_project(tmp_path, candidate="reversed")
    first = gate(config)
    store, rng = tmp_path / ".ranklens", random.Random(0)
    for path in [*(p for p in store.glob("tables/**/*") if p.is_file()), store / "digests.json"]:
        if path.exists() and (path.suffix == ".parquet" or rng.random() < 0.5):
            content = bytearray(path.read_bytes())
            content[rng.randrange(len(content))] ^= 0x55
            path.write_bytes(content)
    again = gate(edit_config(config, gate={"min_queries": 21}))
    assert (again.code, reasons(again)) == (4, reasons(first))


def test_an_altered_decision_is_reported_and_never_believed(gate, ranklens, tmp_path):
    config = labels_project(tmp_path, candidate="reversed")
    gate(config)
    (path,) = tmp_path.glob(".ranklens/decisions/next/*/decision.json")
    path.write_text(path.read_text().replace('"block"', '"ship"'))
    assert gate(config).code == 4
    assert history(ranklens, config)["counts"]["damaged"] == 1
    assert path.exists()


def test_a_person_holding_the_catalog_open_stops_nothing(gate, tmp_path):
    config = labels_project(tmp_path)
    gate(config)
    catalog = tmp_path / ".ranklens" / "catalog.duckdb"
    hold = f"import duckdb; held = duckdb.connect({str(catalog)!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as person:
        person.stdout.readline()
        replace_candidate(config, "reversed")
        assert gate(config).code == 4
        person.communicate(b"\n")
    with duckdb.connect(catalog, read_only=True) as opened:
        assert opened.sql("SELECT max(delta) FROM segment_comparison").fetchall()[0][0] < 0


@pytest.mark.parametrize(
    ("marker", "cause"), [(json.dumps({"format": 2}), "format 2"), ("{", "damaged")]
)
def test_a_newer_or_unknown_store_is_refused_untouched(gate, tmp_path, marker, cause):
    config = labels_project(tmp_path)
    store = tmp_path / ".ranklens"
    store.mkdir()
    (store / "store.json").write_text(marker)
    printed = gate(config)
    assert printed.code == 1
    assert cause in printed.err
    assert [path.name for path in store.iterdir()] == ["store.json"]


def test_damaged_settings_of_dagster_name_the_folder_to_delete(gate, tmp_path):
    config, home = labels_project(tmp_path), tmp_path / ".ranklens" / "dagster"
    home.mkdir(parents=True)
    (home / "dagster.yaml").write_text("{")
    printed = gate(config)
    assert printed.code == 1
    assert f"delete {home}" in printed.err


def test_pruning_keeps_decisions_and_current_tables(gate, ranklens, tmp_path):
    config = labels_project(tmp_path)
    gate(config)
    replace_candidate(config, "reversed")
    gate(config)
    prune = ["prune", "--config", config, "--format", "json"]
    assert ranklens(*prune).json["rows"] == []
    deleted = {
        row["folder"].split("/")[1] for row in ranklens(*prune, "--older-than", 0).json["rows"]
    }
    assert {"candidate_run", "segment_comparison"} <= deleted
    assert "qrels" not in deleted
    assert len(history(ranklens, config)["rows"]) == 2
    with Pipeline(config) as pipeline:
        assert pipeline.read("segment_comparison", "next").rows[0]["delta"] < 0

    (tmp_path / "runs" / "candidates" / "next.trec").unlink()
    assert ranklens(*prune).json["rows"] == []
    assert ranklens(*prune, "--older-than", 0).code == 0
    assert not any(tmp_path.glob(".ranklens/tables/*/next/*"))
    assert len(history(ranklens, config)["rows"]) == 2
    with duckdb.connect(tmp_path / ".ranklens" / "catalog.duckdb", read_only=True) as catalog:
        views = {name for (name,) in catalog.sql("SHOW TABLES").fetchall()}
    assert views & {"qrels", "candidate_run"} == {"qrels"}


def test_a_moved_project_keeps_its_decisions(gate, tmp_path):
    first = gate(labels_project(tmp_path / "here")).json["rows"][0]
    shutil.move(tmp_path / "here", tmp_path / "it's [over] there")
    moved = gate(tmp_path / "it's [over] there" / "ranklens.yaml").json["rows"][0]
    assert (moved["id"], moved["decided_at"]) == (first["id"], first["decided_at"])
    assert "over" in moved["report"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_gate_and_records_no_verdict(ranklens, tmp_path, stop):
    config = labels_project(tmp_path)
    with start_gate(config) as gate:
        while gate.poll() is None and not any(tmp_path.glob(".ranklens/tables/qrels")):
            time.sleep(0.005)
        gate.send_signal(stop)
        _, err = gate.communicate()
    assert gate.returncode == 130
    assert "Traceback" not in err
    assert history(ranklens, config)["rows"] == []


def test_an_interrupt_during_a_query_is_no_fault_of_the_data():
    @dg.asset
    def joined():
        with step_errors(), closing(DuckDB(DuckDBSettings(threads=1))) as engine:
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGTERM]).start()
            engine.run("SELECT sum(hash(range)) FROM range(10000000000)")

    assert was_interrupted(dg.materialize([joined], raise_on_error=False).all_events)


def test_an_interrupt_that_is_swallowed_still_stops_the_next_candidate(gate, ranklens, tmp_path):
    (tmp_path / "deaf.py").write_text(
        "import contextlib, signal\n"
        "from ranklens_pipeline import register_metric\n"
        "@register_metric(bounds=(0, 1))\n"
        "def top_grade(lists):\n"
        "    with contextlib.suppress(BaseException):\n"
        "        signal.raise_signal(signal.SIGTERM)\n"
        "    return lists.matrix(1)[:, 0] == 3\n"
    )
    config = labels_project(tmp_path, metrics=["deaf:top_grade"])
    write_run(tmp_path / "runs" / "candidates" / "second.trec", "ideal")
    assert gate(config).code == 130
    assert [row["candidate"] for row in history(ranklens, config)["rows"]] == ["next"]


def test_a_secret_in_an_error_reaches_no_file_of_the_store(gate, tmp_path, monkeypatch):
    monkeypatch.setenv("EXPORT_TOKEN", "hunter2-hunter2")
    config = labels_project(tmp_path)
    (tmp_path / "runs" / "production.trec").write_text("q0 Q0 best 1 hunter2-hunter2 tag\n")
    printed = gate(config)
    assert "[hidden]" in reasons(printed)
    files = (path for path in (tmp_path / ".ranklens").rglob("*") if path.is_file())
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []
