"""A run gives the same values wherever its chunks, windows and blocks happen to end."""

import math
import random

import pytest

import ranklens_pipeline as rl
from ranklens_pipeline.inputs import grouping, raw, runs, text_files
from tests.inputs.samples import as_lines, as_table, rows_of

RNG = random.Random(0)
ROWS = [
    (f"q{query}", f"d{doc}", float(RNG.randrange(5)))
    for query in range(12)
    for doc in RNG.sample(range(40), 30 if query == 5 else RNG.randrange(1, 9))
]
GRADES = [(query, doc, float(RNG.randrange(3))) for query, doc, _ in RNG.sample(ROWS, 40)]
ORDERS = {
    "grouped": ROWS,
    "shuffled": RNG.sample(ROWS, len(ROWS)),
    "one straggler": [*ROWS[1:], ROWS[0]],
    "two halves": [*ROWS[::2], *ROWS[1::2]],
}
TEMPLATES = {
    "trec": ("{} Q0 {} 1 {} x\n", ""),
    "csv": ('{},{},{},"two\nlines"\r\n', "query_id,doc_id,score,note\r\n"),
}


@pytest.fixture(autouse=True)
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(text_files, "CHUNK_BYTES", 100)
    monkeypatch.setattr(raw, "PIECE_ROWS", 7)
    monkeypatch.setattr(runs, "WINDOW_ROWS", 10)
    monkeypatch.setattr(runs, "WINDOW_ROWS_PER_QUERY", 1)
    monkeypatch.setattr(grouping, "BLOCK_ROWS", 8)


def dcg_by_hand(query):
    grades = {doc: grade for q, doc, grade in GRADES if q == query}
    best = sorted(((score, doc) for q, doc, score in ROWS if q == query), reverse=True)
    return sum(grades.get(doc, 0) / math.log2(rank + 2) for rank, (_, doc) in enumerate(best))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("kind", [*TEMPLATES, "frame"])
def test_rows_may_come_in_any_order(save, kind, order):
    if kind == "frame":
        source = as_table(ORDERS[order], "score")
    else:
        source = save(as_lines(TEMPLATES[kind][0], ORDERS[order], TEMPLATES[kind][1]))
    result = rl.evaluate(source, as_table(GRADES, "relevance"), "dcg")
    expected = map(dcg_by_hand, result.per_query["query_id"].to_pylist())
    assert result.per_query["dcg"].to_pylist() == pytest.approx(list(expected))
    assert (result.counts["rows"], result.counts["lists"]) == (len(ROWS), 12)
    assert rows_of(rl.run(source)) == sorted(ROWS)


@pytest.mark.parametrize(
    ("last", "message"), [(ROWS[0], "lists document"), (("q11", "x", "?"), "not a number")]
)
def test_a_fault_in_a_late_chunk_has_its_own_line(save, last, message):
    path = save(as_lines(TEMPLATES["trec"][0], [*ROWS, last], "# comment\n"))
    with pytest.raises(rl.DataError, match=f"line {len(ROWS) + 2}: .*{message}"):
        rl.run(path)


def test_a_second_reading_does_not_count_skipped_rows_twice(save):
    path = save(as_lines(TEMPLATES["trec"][0], [("q0", "x", "?"), *ORDERS["one straggler"]]))
    assert rl.run(path, strict=False).counts["skipped"] == {"not_a_number": 1}
