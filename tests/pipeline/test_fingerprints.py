import sys

import pytest

import ranklens_pipeline as rl
from ranklens_pipeline.metrics import registry
from ranklens_pipeline.pipeline import Pipeline
from ranklens_pipeline.pipeline.decision import record_invalid
from tests.pipeline.projects import copy_project, labels_project

METRIC = "def top_grade(lists):\n    return lists.matrix(1)[:, 0] == {}\n"


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        ("candidate_metrics", {"metrics": ["edited:top_grade"]}),
        ("explanations", {"explain": {"metric": "edited:top_grade"}}),
    ],
)
def test_a_table_is_filed_under_the_metric_that_is_loaded(tmp_path, table, settings):
    config, module = labels_project(tmp_path, **settings), tmp_path / "edited.py"
    module.write_text(METRIC.format(3))
    first = Pipeline(config).address(table, "next")
    module.write_text(METRIC.format(0.0))
    assert Pipeline(config).address(table, "next") == first
    del sys.modules["edited"]
    assert Pipeline(config).address(table, "next") != first
    del sys.modules["edited"]


def test_a_metric_that_a_notebook_defines_again_is_computed_again(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    config, means = labels_project(tmp_path, metrics=["top_grade"]), []
    for grade in (1, 3):
        cell = {}
        exec(METRIC.format(grade), cell)
        rl.register_metric(cell["top_grade"], bounds=(0, 1))
        with Pipeline(config) as pipeline:
            for node in pipeline.lineage("baseline_metrics"):
                entry = pipeline.materialize(*node)
        means.append(entry.value.rows[0]["value"])
    assert means == [1, 0]


def test_a_model_replaced_in_mid_run_explains_nothing(demo, tmp_path):
    config = copy_project(demo / "ranklens.yaml", tmp_path)
    model = tmp_path / "models" / "production.txt"
    with Pipeline(config) as pipeline:
        address = pipeline.address("explanations", "better")
        model.write_text(model.read_text() + "\n")
        with pytest.raises(rl.DataError, match="changed while it was in use"):
            pipeline._build(pipeline.steps["explanations"], address)


def test_an_input_that_cannot_be_opened_is_invalid(tmp_path):
    config, loop = labels_project(tmp_path), tmp_path / "labels" / "loop.csv"
    loop.symlink_to(loop)
    with Pipeline(config) as pipeline:
        (failure,) = pipeline.materialize("label_batches").failures
    assert "loop.csv cannot be read" in failure


def test_a_recorded_failure_holds_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("STORE_TOKEN", "correct-horse")
    with Pipeline(labels_project(tmp_path)) as pipeline:
        record = record_invalid(pipeline, "next", "The store refused correct-horse.")
    assert record.reasons == ["The store refused [hidden]."]
    assert not any(b"correct-horse" in path.read_bytes() for path in record.folder.iterdir())
