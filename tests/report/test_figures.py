"""Every kind of result prints, and gives a DataFrame, a preview and a figure of its own numbers."""

import importlib
import pkgutil
from dataclasses import fields

import numpy as np
import pyarrow as pa
import pytest

import ranklens_pipeline as rl
from ranklens_pipeline import events, report
from ranklens_pipeline.gate import monitoring
from ranklens_pipeline.report import figures
from ranklens_pipeline.results import Result

LIBRARY = ("events", "explain", "gate", "labels", "metrics", "offpolicy", "stats")


@pytest.fixture(scope="module")
def results(shop, findings):
    folder = shop.folder
    old, new, labels = (
        folder / "runs/production.trec",
        folder / "runs/candidate.trec",
        folder / "labels",
    )
    log = rl.impressions_from_events(
        folder / "events/shows", folder / "events/feedback", {"click": 1}
    )
    statistics = events.click_statistics(log)
    online = monitoring.online_metrics(statistics.traffic)
    simulation = rl.simulate(shop.truth, old, n_impressions=3000)
    explainer = rl.explainer(folder / "models/production.txt", folder / "features.parquet")
    pair = shop.truth.slice(0, 2).to_pydict()
    in_report = (getattr(findings, field.name) for field in fields(findings))
    made = [
        *(value for value in in_report if isinstance(value, Result)),
        *(log, statistics, online, simulation),
        rl.evaluate(old, labels, ["ndcg@10", "map"]),
        rl.rbo(old, new),
        rl.agreement(labels / "first.csv", labels / "second.csv"),
        rl.gold_sample(labels, 20),
        rl.Propensity.power(1.0, depth=10),
        rl.compare_click_models(simulation),
        explainer.pair(pair["query_id"][0], *pair["doc_id"]),
        monitoring.find_regressions([online]),
    ]
    return {type(result).__name__: result for result in made}


def test_no_kind_of_result_is_forgotten(results):
    for package in LIBRARY:
        path = importlib.import_module(f"ranklens_pipeline.{package}").__path__
        for module in pkgutil.iter_modules(path, f"ranklens_pipeline.{package}."):
            importlib.import_module(module.name)
    kinds = Result.__subclasses__()
    public = {kind.__name__ for kind in kinds if kind.__module__.split(".")[1] in LIBRARY}
    assert public <= set(results)


def test_every_result_shows_itself(results):
    for name, result in results.items():
        assert len(result.to_pandas()) == result.table.num_rows > 0, name
        assert max(map(len, repr(result).split("\n"))) <= 100, name
        assert "<td" in result._repr_html_(), name
        assert "|" in report.preview_markdown(result), name
        # Two days are too few for a regression to be tested, so that chart has no bars.
        assert len(result.figure().data[0].x) > 0 or name == "Regressions", name


def test_notes_wrap_and_stay_text():
    path = "/long-name" * 12
    result = Result(table=pa.table({"n": [1]}), notes=("word " * 25 + f"{path} \x1b[2J\n<b>",))
    lines = [" ".join(["word"] * 20), " ".join(["word"] * 5), path, r"\x1b[2J", "<b>"]
    assert repr(result).split("\n")[2:] == lines
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize("cells", [["head", "7", "{", None], [1, 2]], ids=["text", "numbers"])
def test_a_users_own_column_may_be_called_segment(cells):
    result = Result(table=pa.table({"segment": cells}))
    assert [row["segment"] for row in result.rows] == cells
    assert f"| {cells[0]} |" in report.preview_markdown(result)


def test_a_comparison_is_drawn_with_its_own_intervals_and_tones(findings):
    chart = findings.comparison.figure()
    drawn = {
        chart.layout.yaxis.ticktext[y]: (trace.name, x - below, x, x + above)
        for trace in chart.data
        for y, x, below, above in zip(
            trace.y, trace.x, trace.error_x.arrayminus, trace.error_x.array, strict=True
        )
    }
    assert len(drawn) == findings.comparison.table.num_rows
    for device, finding in (("mobile", "worse"), ("desktop", "better")):
        row = next(row for row in findings.comparison.rows if row["segment"] == {"device": device})
        expected = (finding, row["ci_low"], row["delta"], row["ci_high"])
        assert drawn[f"ndcg@10, device={device}"] == pytest.approx(expected, abs=1e-6)


def test_the_spread_counts_every_win_and_loss(findings):
    worse, better = figures.spread_chart(findings.comparison.per_query, "ndcg@10")["data"]
    overall = findings.comparison.rows[0]
    assert (sum(worse["y"]), sum(better["y"])) == (overall["losses"], overall["wins"])
    assert max(worse["x"]) < 0 < min(better["x"])


def test_the_confusion_grid_puts_each_batch_on_its_named_axis():
    chart = rl.agreement({"q": {"a": 0, "b": 0, "c": 1}}, {"q": {"a": 2, "b": 2, "c": 1}}).figure()
    grid = chart.data[0]
    assert np.array(grid.z)[grid.y.index("0"), grid.x.index("2")] == 2


def test_an_invalid_decision_and_a_table_without_numbers():
    invalid = rl.decide(problems=["No labels."])
    assert invalid.figure().data == ()
    assert "base64" not in report.preview_markdown(invalid)
    with pytest.raises(rl.UsageError, match="to_pandas"):
        Result(table=pa.table({"doc_id": ["a"]})).figure()
