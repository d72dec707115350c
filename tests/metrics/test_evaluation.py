import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ranklens_pipeline as rl
from ranklens_pipeline.metrics import RankedLists, parse_metric, ranked
from ranklens_pipeline.metrics.registry import BUILT_IN

QRELS = {"tv": {"a": 1}, "sofa": {"a": 2}, "lamp": {"a": 1}}
SESSIONS = pa.table(
    {
        "query_id": ["tv", "tv", "tv", "tv", "sofa", "unlabelled"],
        "list_id": [1, 1, 2, 3, 1, 1],
        "doc_id": ["b", "a", "a", "b", "a", "a"],
        "device": ["phone", "phone", "phone", "desk", None, "desk"],
    }
)


def values(result, column="value"):
    return {tuple(row["segment"].values()): row[column] for row in result.rows}


def test_lists_are_averaged_within_their_query():
    result = rl.evaluate(SESSIONS, QRELS, "mrr")
    assert result.per_query.to_pydict() == {
        "query_id": ["lamp", "sofa", "tv"],
        "answered": [False, True, True],
        "mrr": [0, 1, (1 / 2 + 1 + 0) / 3],
    }
    assert (result.counts["unlabelled_queries"], result.counts["lists"]) == (1, 5)


def test_seeds_weigh_the_same_and_a_query_that_one_lacks_is_not_answered():
    result = rl.evaluate([SESSIONS, {"tv": ["a"]}], QRELS, "mrr")
    assert result.per_query["mrr"].to_pylist() == [0, (1 + 0) / 2, (1 / 2 + 1) / 2]
    assert result.per_query["answered"].to_pylist() == [False, False, True]


def test_a_query_counts_in_each_segment_that_its_lists_fall_in():
    result = rl.evaluate(SESSIONS, QRELS, "mrr", by="device")
    assert values(result) == {(): 0.5, ("phone",): 0.75, ("desk",): 0, ("(none)",): 0.5}
    assert result.by_cut(["device"]).select(["query_id", "device", "answered"]).to_pydict() == {
        "query_id": ["lamp", "sofa", "tv", "tv"],
        "device": ["(none)", "(none)", "desk", "phone"],
        "answered": [False, True, True, True],
    }


def test_segments_of_the_run_cross_with_those_of_the_queries():
    queries = {"query_id": ["tv", "sofa"], "Locale": ["de", "fr"], "weight": [3, 1]}
    result = rl.evaluate(SESSIONS, QRELS, "mrr", queries=queries, by=[["device", "locale"]])
    assert values(result)["phone", "de"] == 0.75
    assert values(result, "weighted_value")[()] == (3 * 0.5 + 1 * 1) / 4
    assert values(result, "weighted_value")["(none)", "(none)"] is None
    assert "queries table lacks" in result.notes[-1]


def test_a_cut_counts_once_however_it_is_written():
    once = rl.evaluate(SESSIONS, QRELS, "mrr", by="device")
    assert rl.evaluate(SESSIONS, QRELS, "mrr", by=["device", ["device"] * 2]).rows == once.rows


def test_a_queries_table_with_other_ids_is_refused():
    with pytest.raises(rl.DataError, match=r"none of the judged queries.*'17'"):
        rl.evaluate(SESSIONS, QRELS, "mrr", queries={"query_id": [17], "locale": ["de"]})


def test_a_segment_that_no_input_has_is_refused():
    with pytest.raises(rl.DataError, match="Did you mean 'device'"):
        rl.evaluate(SESSIONS, QRELS, "mrr", by="devise")
    with pytest.raises(rl.UsageError, match="no segment column 'device'"):
        rl.evaluate(rl.run(SESSIONS), QRELS, "mrr", by="device")


def test_a_segment_cannot_share_a_metrics_name():
    with pytest.raises(rl.UsageError, match="Rename the column"):
        rl.evaluate(SESSIONS, QRELS, "map", queries={"query_id": ["tv"], "map": ["a"]}, by="map")


def test_other_values_for_the_lists_give_other_means():
    result = rl.evaluate(SESSIONS, QRELS, "mrr", by="device")
    ones = result.per_list.drop_columns("mrr").append_column("mrr", pa.array([1.0] * 4))
    assert result.rescored(ones).per_query["mrr"].to_pylist() == [0, 1, 1]


def test_ranked_sorts_by_list_and_rank_and_marks_unjudged_documents():
    run = {"tv": {"a": 1, "b": 2, "c": 1}, "sofa": {"a": 5}}
    assert ranked(run, depth=2, qrels={"tv": {"c": 0}}).to_pydict() == {
        "query_id": ["sofa", "tv", "tv"],
        "doc_id": ["a", "b", "c"],
        "rank": [1, 1, 2],
        "score": [5, 2, 1],
        "relevance": [None, None, 0],
    }


IDS = st.text("ab9é", min_size=1, max_size=10)


@given(st.dictionaries(IDS, st.dictionaries(IDS, st.integers(0, 2), min_size=1), min_size=1))
def test_ranked_equals_a_plain_sort(run):
    expected = [
        (query, doc)
        for query in sorted(run)
        for doc in sorted(run[query], key=lambda d: (run[query][d], d.encode()), reverse=True)
    ]
    assert [(row["query_id"], row["doc_id"]) for row in ranked(run).to_pylist()] == expected


def lists_of(rows):
    offsets = np.cumsum([0, *map(len, rows)])
    grades = np.array([grade for row in rows for grade in row], float)
    is_judged = ~np.isnan(grades)
    judged_offsets = np.cumsum([0, *is_judged])[offsets]
    return RankedLists(grades, offsets, grades[is_judged], judged_offsets)


GRADE_LISTS = st.lists(
    st.lists(st.sampled_from([np.nan, -1, 0, 0.5, 1, 4]), max_size=9), max_size=4
)


@given(GRADE_LISTS, st.sampled_from(["", "@3", "(judged_only)@2"]))
def test_every_metric_scores_each_list_on_its_own_and_within_bounds(rows, suffix):
    for name, definition in BUILT_IN.items():
        metric = parse_metric(name + suffix)
        alone = [metric(lists_of([row]))[0] for row in rows]
        np.testing.assert_allclose(metric(lists_of(rows)), alone, atol=1e-12)
        keywords = {"k": None} if "k" in definition.keywords else {}
        unclipped = definition.function(lists_of(rows), **keywords)
        np.testing.assert_allclose(unclipped, np.clip(unclipped, *metric.bounds), atol=1e-12)


@given(GRADE_LISTS)
def test_err_equals_its_definition(rows):
    def by_definition(grades):
        total, reached = 0, 1
        for rank, grade in enumerate(grades, 1):
            stop = (2**grade - 1) / 16 if grade > 0 else 0
            total, reached = total + reached * stop / rank, reached * (1 - stop)
        return total

    assert parse_metric("err")(lists_of(rows)) == pytest.approx(list(map(by_definition, rows)))


def test_lists_convert_to_a_matrix_and_to_pairs():
    lists = lists_of([[1, np.nan, 2], [], [3]])
    matrix = lists.matrix(2)
    np.testing.assert_equal(matrix, [[1, np.nan], [np.nan, np.nan], [3, np.nan]])
    np.testing.assert_equal(list(lists.cut(2)), [([1, np.nan], [1, 2]), ([], []), ([3], [3])])


def test_reranked_lists_keep_their_ideal():
    lists, ndcg = lists_of([[0, 2]]), parse_metric("ndcg@1")
    assert (ndcg(lists), ndcg(lists.with_grades(np.array([2.0, 0])))) == (0, 1)


def rbo_by_definition(a, b, p):
    short, long = sorted((len(a), len(b)))
    shared = [len(set(a[:depth]) & set(b[:depth])) for depth in range(long + 1)]
    seen = sum(shared[d] / d * p**d for d in range(1, long + 1))
    unseen = sum(
        shared[short] * (d - short) / (short * d) * p**d for d in range(short + 1, long + 1)
    )
    beyond = ((shared[long] - shared[short]) / long + shared[short] / short) * p**long
    return (1 - p) / p * (seen + unseen) + beyond


RANKINGS = st.lists(st.sampled_from("abcdefg"), min_size=1, unique=True)


@given(RANKINGS, RANKINGS, st.sampled_from([0.5, 0.9]), st.sampled_from([None, 3]))
def test_rbo_equals_its_definition(a, b, p, depth):
    result = rl.rbo({"same": a, "q": a, "only": a}, {"q": b, "same": a}, p=p, depth=depth)
    expected = [0, rbo_by_definition(a[:depth], b[:depth], p), 1]
    assert result.per_query.column(2).to_pylist() == pytest.approx(expected)
    assert result.counts["unanswered_queries"] == 1


def test_rbo_needs_shared_queries():
    with pytest.raises(rl.DataError, match="share no list"):
        rl.rbo({"1": ["a"]}, {"01": ["a"]})
