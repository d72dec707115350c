"""The sample shop reaches the same verdicts, from the same figures, on every engine."""

import shutil

import pyarrow.parquet as pq
import pytest

from ranklens_pipeline.pipeline import Pipeline
from tests.events import oracle
from tests.events.warehouses import ENGINES, load, warehouse
from tests.pipeline.projects import edit_config

pytestmark = pytest.mark.services


def clicks_of(folder):
    with Pipeline(folder / "ranklens.yaml") as pipeline:
        history = pipeline.read("click_history")
    return history.days, oracle.aggregates_of(history)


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
    # The labels alone would give those verdicts.
    days, aggregates = clicks_of(folder)
    assert len(days) == 14
    assert (days, aggregates) == clicks_of(demo)
