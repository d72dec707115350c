import csv
from collections import Counter

import pytest

from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.labels import gold_sample

IDS = [f"q{index:03}" for index in range(400)]
LABELS = {query: {"a": 1, "b": 0} for query in IDS}
QUERIES = {
    "query_id": IDS,
    "text": [f"={query}" for query in IDS],
    "locale": ["de"] * 380 + ["fi"] * 20,
}


def drawn(*arguments, **options):
    return gold_sample(*arguments, **options).table["query_id"].to_pylist()


def test_a_larger_sample_extends_a_smaller_one_whatever_the_row_order():
    assert drawn(LABELS, 60)[:25] == drawn(dict(reversed(LABELS.items())), 25)
    assert drawn(LABELS, 25, seed=1) != drawn(LABELS, 25)


def test_every_query_is_as_likely():
    few = {query: LABELS[query] for query in IDS[:5]}
    counts = Counter(query for seed in range(250) for query in drawn(few, 2, seed=seed))
    assert all(75 < counts[query] < 125 for query in few)


@pytest.mark.parametrize(("size", "rare"), [(8, 4), (40, 10), (300, 15), (400, 20)])
def test_each_stratum_gets_a_floor_and_then_its_share(size, rare):
    sample = gold_sample(LABELS, size, queries=QUERIES, strata="locale")
    assert Counter(sample.table["locale"].to_pylist()) == {"de": size - rare, "fi": rare}


@pytest.mark.parametrize("size", [0, 401])
def test_an_impossible_size_is_refused(size):
    with pytest.raises(UsageError, match="400 queries"):
        gold_sample(LABELS, size)


def test_the_command_writes_pairs_without_their_cheap_grades(ranklens, tmp_path):
    labels, sheet = tmp_path / "cheap.txt", tmp_path / "gold.csv"
    labels.write_text("".join(f"{query} 0 a 1\n{query} 0 b 0\n" for query in IDS))
    printed = ranklens("sample", "--qrels", labels, "--size", 3, "--out", sheet, "--format", "json")
    queries = [row["query_id"] for row in printed.json["rows"]]
    assert queries == drawn(LABELS, 3)
    with sheet.open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file)) == [
            ["query_id", "doc_id", "relevance"],
            *([query, doc, ""] for query in queries for doc in "ab"),
        ]
