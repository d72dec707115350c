"""Comparisons from runs and labels, through the notebook API and the command."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ranklens_pipeline as rl

N = 120
IDS = [f"q{index:03}" for index in range(N)]
LABELS = {query: {"good": 1, "d1": 0} for query in IDS}
OLD, NEW = np.random.default_rng(0).integers(1, 5, (2, N))
DIFFERENCES = 1 / NEW - 1 / OLD
QUERIES = {
    "query_id": IDS,
    "device": ["mobile"] * 40 + ["desktop"] * 77 + ["tv"] * 3,
    "locale": ["de", "fi"] * 60,
}


def run_table(ranks, ids=IDS, **columns):
    """A run that has each query's one relevant document at the given rank."""
    rows = [
        {"query_id": query, "doc_id": "good" if rank == hit else f"d{rank}", "rank": rank}
        | {name: values[index] for name, values in columns.items()}
        for index, (query, hit) in enumerate(zip(ids, ranks, strict=False))
        for rank in range(1, hit + 1)
    ]
    return pa.Table.from_pylist(rows)


def compare(baseline=None, candidate=None, metrics=("mrr",), **options):
    rankers = baseline or run_table(OLD), candidate or run_table(NEW)
    return rl.compare(*rankers, LABELS, metrics, **options)


def row_of(comparison, **segment):
    return next(row for row in comparison.rows if row["segment"] == segment)


def test_the_overall_row_by_hand():
    (row,) = compare(test="t", interval="t").rows
    theirs, deviation = stats.ttest_rel(1 / NEW, 1 / OLD), DIFFERENCES.std(ddof=1)
    assert row.pop("segment") == {}
    assert row == pytest.approx(
        {
            "metric": "mrr",
            "n_queries": N,
            "baseline": np.mean(1 / OLD),
            "candidate": np.mean(1 / NEW),
            "delta": DIFFERENCES.mean(),
            "ci_low": theirs.confidence_interval().low,
            "ci_high": theirs.confidence_interval().high,
            "p_value": theirs.pvalue,
            "q_value": theirs.pvalue,
            "mde": 2.8015852 * deviation / np.sqrt(N),
            "queries_needed": np.ceil((2.8015852 * deviation / 0.01) ** 2),
            "contribution": DIFFERENCES.mean(),
            "wins": np.sum(NEW < OLD),
            "ties": np.sum(NEW == OLD),
            "losses": np.sum(NEW > OLD),
            "judged_baseline": np.mean(np.minimum(OLD, 2) / OLD),
            "judged_candidate": np.mean(np.minimum(NEW, 2) / NEW),
        }
    )


def test_row_order_changes_nothing():
    backwards = run_table(NEW[::-1], IDS[::-1])
    options = {"by": "device", "interval": "bootstrap"}
    reordered = {name: values[::-1] for name, values in QUERIES.items()}
    assert (
        compare(candidate=backwards, queries=reordered, **options).rows
        == compare(queries=QUERIES, **options).rows
    )


def test_identical_rankers():
    (row,) = compare(candidate=run_table(OLD)).rows
    assert (row["delta"], row["p_value"], row["ties"], row["mde"]) == (0, 1, N, None)
    assert row["ci_low"] < 0 < row["ci_high"]


def test_seeds_are_averaged_within_a_query():
    (row,) = compare(candidate=[run_table(NEW), run_table(OLD)]).rows
    assert (row["n_queries"], row["delta"]) == (N, pytest.approx(DIFFERENCES.mean() / 2))


def test_a_stale_baseline_hands_out_no_free_wins():
    stale, worse = run_table([3] * 108), run_table([4] * 108 + [1] * 12)
    comparison = compare(stale, worse)
    assert comparison.rows[0]["delta"] == pytest.approx(1 / 4 - 1 / 3)
    assert comparison.counts["candidate_only"] == 12
    assert rl.decide(comparison).verdict != "ship"
    assert rl.decide(comparison, settings={"labels_complete": True}).verdict == "block"
    assert compare(stale, worse, baseline_complete=True).rows[0]["delta"] == pytest.approx(0.025)


def test_a_query_that_the_candidate_lacks_scores_zero():
    comparison = compare(run_table([1] * N), run_table([1] * 90))
    assert comparison.rows[0]["delta"] == pytest.approx(-0.25)
    assert "candidate lacks, which score 0: 30" in comparison.notes[0]


class TestSegments:
    @pytest.fixture
    def comparison(self):
        return compare(
            metrics=["mrr", "ndcg@2"], by=["device", ["locale", "device"]], queries=QUERIES
        )

    def test_a_segment_is_its_queries(self, comparison):
        row = row_of(comparison, device="mobile", locale="fi")
        assert (row["n_queries"], row["delta"]) == (20, pytest.approx(DIFFERENCES[1:40:2].mean()))
        assert comparison.table["metric"].to_pylist() == ["mrr"] * 10 + ["ndcg@2"] * 10

    def test_overall_and_segment_rows_are_two_families(self, comparison):
        tested = [row for row in comparison.rows if row["n_queries"] >= 5]
        for family in (
            [r for r in tested if r["segment"]],
            [r for r in tested if not r["segment"]],
        ):
            expected = stats.false_discovery_control([row["p_value"] for row in family])
            assert_allclose([row["q_value"] for row in family], expected)

    def test_a_tiny_segment_is_listed_but_not_tested(self, comparison):
        row = row_of(comparison, device="tv")
        assert (row["n_queries"], row["p_value"], row["q_value"]) == (3, None, None)
        assert -1 <= row["ci_low"] < row["ci_high"] <= 1

    def test_contributions_sum_to_the_change(self, comparison):
        for width in (1, 2):
            parts = [r["contribution"] for r in comparison.rows[:10] if len(r["segment"]) == width]
            assert sum(parts) == pytest.approx(DIFFERENCES.mean())
        per_query = comparison.per_query.slice(0, N)
        assert per_query["query_id"].to_pylist() == IDS
        assert_allclose(per_query["contribution"], DIFFERENCES / N)

    def test_no_query_escapes_its_cut(self):
        known = {name: values[:100] for name, values in QUERIES.items()}
        assert row_of(compare(by="device", queries=known), device="(none)")["n_queries"] == 20

    def test_the_baseline_alone_may_carry_the_column(self):
        carried = compare(run_table(OLD, device=QUERIES["device"]), by="device")
        assert carried.rows == compare(by="device", queries=QUERIES).rows

    def test_a_query_whose_lists_lie_in_two_segments(self):
        def on_two_devices(mobile, desktop):
            tables = [
                run_table(ranks, device=[device] * N, list_id=[device] * N)
                for device, ranks in {"mobile": mobile, "desktop": desktop}.items()
            ]
            return rl.run(pa.concat_tables(tables), list_id="list_id", segments="device")

        comparison = compare(
            on_two_devices([1] * 60, [2] * N), on_two_devices([4] * 60, [1] * N), by="device"
        )
        mobile, desktop = (row_of(comparison, device=name) for name in ("mobile", "desktop"))
        assert (mobile["n_queries"], mobile["delta"], desktop["delta"]) == pytest.approx(
            (60, -0.75, 0.5)
        )
        assert mobile["contribution"] == pytest.approx(-0.75 / 4)
        assert mobile["contribution"] + desktop["contribution"] == pytest.approx(
            row_of(comparison)["delta"]
        )

    def test_one_broken_segment_among_a_thousand_is_found(self):
        ids = [str(index) for index in range(20_000)]
        old, new = np.random.default_rng(0).integers(1, 3, (2, len(ids)))
        old[:20], new[:20] = 1, 4
        comparison = rl.compare(
            run_table(old, ids),
            run_table(new, ids),
            {"query_id": ids, "doc_id": ["good"] * len(ids), "relevance": [1] * len(ids)},
            ["mrr"],
            by="shop",
            queries={"query_id": ids, "shop": [str(index // 20) for index in range(len(ids))]},
        )
        assert [row["segment"] for row in comparison.rows[1:] if row["q_value"] < 0.01] == [
            {"shop": "0"}
        ]


def test_traffic_weights_come_beside_the_plain_figures():
    weights = np.arange(N) % 7
    comparison = compare(by="locale", queries=QUERIES | {"weight": weights})
    overall, german = row_of(comparison), row_of(comparison, locale="de")
    assert overall["delta"] == pytest.approx(DIFFERENCES.mean())
    assert overall["weighted_delta"] == pytest.approx(np.average(DIFFERENCES, weights=weights))
    assert german["weighted_baseline"] == pytest.approx(
        np.average(1 / OLD[::2], weights=weights[::2])
    )
    assert sum(row["weighted_contribution"] for row in comparison.rows[1:]) == pytest.approx(
        overall["weighted_delta"]
    )


def test_equal_weights_change_nothing():
    (row,) = compare(queries={"query_id": IDS, "weight": [3] * N}).rows
    assert all(
        row[f"weighted_{name}"] == pytest.approx(row[name]) for name in ("ci_low", "p_value", "mde")
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"test": "wilcoxon"}, rl.UsageError, "permutation, t"),
        ({"confidence": 95}, rl.UsageError, "0.95"),
        ({"resamples": 0}, rl.UsageError, "between 100"),
        ({"strata": "device"}, rl.UsageError, "gold sample"),
        ({"by": "devise", "queries": QUERIES}, rl.DataError, "no column 'devise'"),
        ({"queries": {"query_id": ["other"]}}, rl.DataError, "other.*q000"),
        ({"queries": {"query_id": IDS, "weight": [0] * N}}, rl.DataError, "weight of 0"),
        ({"gold": {"elsewhere": {"good": 1}}}, rl.DataError, "elsewhere"),
    ],
)
def test_mistakes_are_named(options, error, message):
    with pytest.raises(error, match=message):
        compare(**options)


class TestCommand:
    @pytest.fixture
    def words(self, tmp_path):
        tables = {
            "baseline": run_table(OLD),
            "candidate": run_table(NEW),
            "qrels": rl.qrels(LABELS).table,
            "queries": pa.table(QUERIES),
        }
        words = ["compare", "--metrics", "mrr", "--segments", "device"]
        for name, table in tables.items():
            pyarrow.csv.write_csv(table, tmp_path / f"{name}.csv")
            words += [f"--{name}", tmp_path / f"{name}.csv"]
        return words

    def test_it_prints_what_the_notebook_gets(self, ranklens, words):
        printed = ranklens(*words, "--format", "json", "--correction", "holm", "--seed", 3)
        assert (
            printed.json["rows"]
            == compare(by="device", queries=QUERIES, correction="holm", seed=3).rows
        )

    def test_per_query(self, ranklens, words):
        rows = ranklens(*words, "--per-query", "--format", "json").json["rows"]
        assert_allclose([row["delta"] for row in rows], DIFFERENCES)

    def test_what_was_left_out_is_counted(self, ranklens, words, tmp_path):
        with (tmp_path / "baseline.csv").open("a") as file:
            file.write("q000,d9,high\nunlabelled,d1,1\n")
        printed = ranklens(*words, "--no-strict", "--format", "json")
        counts = printed.json["counts"]
        assert (counts["skipped"], counts["unlabelled_queries"]) == ({"not_a_number": 1}, 1)
        assert "Rows skipped or merged: not a number: 1." in printed.err

    def test_report(self, ranklens, words, tmp_path):
        assert ranklens(*words, "--report", tmp_path / "report.md").code == 0
        assert "mobile" in (tmp_path / "report.md").read_text()
