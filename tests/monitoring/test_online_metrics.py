from datetime import date

import pyarrow as pa
import pytest

from ranklens_pipeline import inputs
from ranklens_pipeline.gate.monitoring import online_metrics

COLUMNS = (
    "device query_id n_impressions n_empty n_clicked n_clicks click_square_sum reward_sum "
    "reward_square_sum reciprocal_rank_sum reciprocal_rank_square_sum"
)
ROWS = [
    ("mobile", "tv", 6, 1, 2, 3, 5, 12.0, 122.0, 1.5, 1.25),
    ("desktop", "tv", 3, 0, 1, 1, 1, 3.0, 9.0, 0.25, 0.0625),
    (None, "sofa", 1, 1, 0, 0, 0, 0.0, 0.0, 0.0, 0.0),
]
TRAFFIC = pa.Table.from_pylist(
    [{"day": date(2026, 3, 1), **dict(zip(COLUMNS.split(), row, strict=True))} for row in ROWS]
)


def impressions(result):
    return {tuple(row["segment"].values()): row["n_impressions"] for row in result.rows}


def test_each_metric_is_a_mean_over_all_impressions():
    assert online_metrics(TRAFFIC).rows == [
        {
            "day": date(2026, 3, 1),
            "segment": {},
            "n_impressions": 10,
            "click_rate": 4 / 10,
            "reward_per_impression": 15 / 10,
            "reciprocal_rank": 1.75 / 10,
            "no_click_share": pytest.approx(7 / 10),
            "no_result_share": pytest.approx(2 / 10),
        }
    ]


def test_no_impression_escapes_a_cut():
    result = online_metrics(TRAFFIC, by="device")
    assert impressions(result) == {(): 10, ("(none)",): 1, ("desktop",): 3, ("mobile",): 6}


def test_a_column_comes_from_the_events_before_the_queries():
    known = pa.table({"query_id": ["tv"], "device": ["watch"], "kind": ["head"]})
    result = online_metrics(TRAFFIC, by=[["device", "kind"]], queries=inputs.queries(known))
    assert impressions(result) == {
        (): 10,
        ("(none)", "(none)"): 1,
        ("desktop", "head"): 3,
        ("mobile", "head"): 6,
    }


def test_a_cut_that_the_traffic_lacks_is_named():
    result = online_metrics(TRAFFIC, by=["device", "locale"])
    assert result.cuts == (("device",),)
    assert "not monitored by locale" in result.notes[0]
