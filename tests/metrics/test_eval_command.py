import csv
import io
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet
import pytest

FILES = ("--run", "run.trec", "--qrels", "qrels.txt")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run.trec").write_text("1 Q0 a 1 2.5 x\n1 Q0 b 2 1.5 x\n2 Q0 a 1 1 x\n")
    (tmp_path / "qrels.txt").write_text("1 0 b 1\n2 0 a 1\n3 0 a 1\n")
    (tmp_path / "queries.csv").write_text("query_id,device,weight\n1,phone,1\n2,desk,3\n3,desk,0\n")
    return tmp_path


def test_rows_come_in_the_order_asked_and_notes_go_to_stderr(ranklens):
    printed = ranklens("eval", *FILES, "-m", "P@1", "-m", "mrr", "--format", "json")
    assert printed.json["rows"] == [
        {"metric": "precision@1", "value": 1 / 3, "n_queries": 3},
        {"metric": "mrr", "value": 1.5 / 3, "n_queries": 3},
    ]
    assert printed.json["counts"]["unanswered_queries"] == 1
    assert "1 of 3" in printed.err


def test_skipped_queries_have_no_row(ranklens):
    printed = ranklens("eval", *FILES, "-m", "mrr", "-q", "--missing", "skip", "--format", "json")
    assert printed.json["rows"] == [
        {"metric": "mrr", "query_id": "1", "value": 0.5},
        {"metric": "mrr", "query_id": "2", "value": 1},
    ]


def test_unusual_ids_stay_text_in_every_format(ranklens, folder):
    ids = sorted(["=SUM(A1)", 'a,"b"', "new\nline", "back\\slash", "café", "\x1b[31m"])
    table = pa.table({"query_id": ids, "doc_id": ["a"] * 6, "score": [1] * 6})
    pyarrow.parquet.write_table(table, folder / "both.parquet")
    words = ["eval", "--run", "both.parquet", "--qrels", "both.parquet", "-q", "-m", "mrr"]
    words += ["rbp(p=0.5,rel=2)"]
    rows = ranklens(*words, "--format", "json").json["rows"]
    assert [row["query_id"] for row in rows] == ids * 2
    rows = list(csv.DictReader(io.StringIO(ranklens(*words, "--format", "csv").out)))
    assert [row["query_id"] for row in rows] == [name.replace("=", " =") for name in ids] * 2
    assert rows[-1]["metric"] == "rbp(p=0.5,rel=2)"
    for output_format, n_lines in (("trec", 14), ("table", 13)):
        out = ranklens(*words, "--format", output_format).out
        assert (len(out.splitlines()), "\x1b" in out) == (n_lines, False)


def test_segments_and_weights(ranklens):
    words = ("--queries", "queries.csv", "--segments", "device", "--format", "json")
    rows = ranklens("eval", *FILES, "-m", "mrr", *words).json["rows"]
    assert [(row["segment"], row["value"], row["weighted_value"]) for row in rows] == [
        ({}, 0.5, 3.5 / 4),
        ({"device": "desk"}, 0.5, 1),
        ({"device": "phone"}, 0.5, 0.5),
    ]


def test_one_flag_renames_a_column_where_it_is_needed(ranklens, folder):
    (folder / "run.csv").write_text("search,sku,pos\n1,a,2\n1,b,1\n")
    (folder / "labels.csv").write_text("query_id,sku,stars\n1,b,1\n")
    words = ["--query-column", "search", "--doc-column", "sku", "--rank-column", "pos"]
    words += ["--relevance-column", "stars", "-m", "mrr", "--format", "json"]
    for qrels, expected in (("labels.csv", 1), ("qrels.txt", 1 / 3)):
        printed = ranklens("eval", "--run", "run.csv", "--qrels", qrels, *words)
        assert printed.json["rows"][0]["value"] == expected


def test_a_bad_row_stops_the_command_or_is_counted(ranklens, folder):
    with (folder / "run.trec").open("a") as run:
        run.write("2 Q0 b 2 high x\n2 Q0\n2 Q0 a 3 0 x\n")
    printed = ranklens("eval", *FILES)
    assert (printed.code, printed.out) == (3, "")
    assert "run.trec, line 4" in printed.err
    assert "--no-strict" in printed.err
    counts = ranklens("eval", *FILES, "--no-strict", "--format", "json").json["counts"]
    assert counts["skipped"] == {"not_a_number": 1, "misshapen_row": 1, "repeated_document": 1}


def test_a_users_metric_is_found_in_the_working_directory(ranklens, folder):
    (folder / "list_metrics.py").write_text("def length(lists):\n    return lists.lengths\n")
    printed = ranklens("eval", *FILES, "-m", "list_metrics:length", "--format", "json")
    assert printed.json["rows"] == [{"metric": "list_metrics:length", "value": 1, "n_queries": 3}]


def test_overlap_with_a_reference(ranklens, folder):
    (folder / "other.json").write_text('{"1": ["b", "a"], "2": ["a"]}')
    words = ("--run", "run.trec", "--reference", "other.json", "--format", "json")
    (row,) = ranklens("eval", *words, "-m", "rbo(p=0.5)@2").json["rows"]
    assert row == {"metric": "rbo(p=0.5)@2", "value": (0.5 + 1) / 2, "n_queries": 2}


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ((*FILES, "-m", "ndgc"), 2, "Did you mean"),
        (("--run", "run.trec"), 2, "--qrels"),
        ((*FILES, "--segments", "device", "-q"), 2, "--per-query"),
        (("--run", "run.trec", "--reference", "run.trec", "-m", "map"), 2, "rbo"),
        (("--run", "absent", "--qrels", "qrels.txt"), 3, "absent: no such file"),
        (("--run", "qrels.txt", "--qrels", "run.trec"), 3, "4 columns"),
    ],
)
def test_mistakes_have_their_exit_code(ranklens, words, code, message):
    printed = ranklens("eval", *words)
    assert printed.code == code
    assert message in printed.err


def test_the_command_reads_a_pipe_and_loads_nothing_heavy(folder):
    pyarrow.parquet.write_table(pa.table({"qid": [1], "docid": [1.0], "rank": [1]}), folder / "p")
    (folder / "labels.csv").write_text("query;docid;a;b\n1;1;0,5;\n1;b;1;1\n")
    script = """
import sys
from ranklens_pipeline.cli import main
segments = ["--queries", "queries.csv", "--segments", "device"]
for run, more in ("/dev/stdin", ["-q"]), ("p", segments):
    assert not main(["eval", "--run", run, "--qrels", "labels.csv", "--format", "csv", *more])
print({"pandas", "pydantic", "numba", "scipy", "duckdb", "dagster", "fsspec"} & sys.modules.keys())
"""
    run = (folder / "run.trec").read_text()
    done = subprocess.run([sys.executable, "-c", script], input=run, capture_output=True, text=True)
    assert "mrr,1,0.5\n" in done.stdout, done.stderr
    assert done.stdout.endswith("set()\n")
