"""The sample shop reaches the same verdicts, from the same figures, on every engine."""

import shutil

import pyarrow.parquet as pq
import pytest

from tests.events.warehouses import ENGINES, load, warehouse
from tests.pipeline.projects import edit_config

pytestmark = pytest.mark.services


@pytest.mark.parametrize("name", ENGINES)
def test_the_demo_reaches_the_same_verdicts(name, demo, gate, tmp_path):
    folder = shutil.copytree(demo, tmp_path / "shop", ignore=shutil.ignore_patterns(".ranklens"))
    tables = {}
    if name == "trino":
        with warehouse(name) as engine:
            for stream in ("shows", "feedback"):
                rows = pq.read_table(folder / "events" / stream)
                tables[stream] = load(engine, f"demo_{stream}", rows, tmp_path)

    printed = gate(edit_config(folder / "ranklens.yaml", engine=ENGINES[name], events=tables))

    def decisions(output):
        return {row["candidate"]: (row["verdict"], row["reasons"]) for row in output.json["rows"]}

    assert decisions(printed) == decisions(gate(demo / "ranklens.yaml"))
    assert {verdict for verdict, _ in decisions(printed).values()} == {
        "ship",
        "block",
        "inconclusive",
    }
