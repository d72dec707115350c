"""Each `format_N` folder holds what that store format wrote for a blocked `labels_project`."""

import json
import shutil
from pathlib import Path

import pytest

from ranklens_pipeline.storage.store import FORMAT
from tests.pipeline.projects import labels_project, write_labels


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_decision_opens_and_counts_as_a_look(number, gate, ranklens, tmp_path):
    config = labels_project(tmp_path, candidate="reversed")
    store = shutil.copytree(Path(__file__).with_name(f"format_{number}"), tmp_path / ".ranklens")
    (record,) = store.glob("decisions/next/*/decision.json")
    stored = json.loads(record.read_bytes())

    (listed,) = ranklens("history", "--config", config, "--format", "json").json["rows"]
    assert (listed["id"], listed["reasons"]) == (stored["id"], stored["reasons"])
    assert (listed["verdict"], listed["look"]) == ("block", 1)

    write_labels(tmp_path / "labels" / "second.csv", queries=range(40, 50))
    assert gate(config).json["rows"][0]["look"] == 2
