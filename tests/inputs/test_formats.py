"""The same rows give the same table, however they were saved."""

import uuid

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import DataError
from tests.inputs.samples import (
    GRADES,
    RUN,
    as_lines,
    as_nested,
    as_table,
    formats,
    rows_of,
    workbook,
    written,
)

RUN_FILES, QRELS_FILES = formats(RUN, "score"), formats(GRADES, "relevance")
HEADER = "query_id,doc_id,score\n"
COMMAS = [(query, doc, str(score).replace(".", ",")) for query, doc, score in RUN]


@pytest.mark.parametrize("kind", RUN_FILES)
def test_content_decides_the_format(save, kind):
    assert rows_of(inputs.run(save(RUN_FILES[kind]))) == sorted(RUN)
    assert rows_of(inputs.qrels(save(QRELS_FILES[kind]))) == sorted(GRADES)


AS_PEOPLE_SAVE_IT = {
    "byte-order mark": as_lines("{},{},{}\n", RUN, "\ufeff" + HEADER),
    "old Mac line ends": as_lines("{},{},{}\r", RUN, HEADER.replace("\n", "\r")),
    "title and blank rows": as_lines(
        "{},{},{}\n,,\n\n", RUN, "Scores by query,,\nOn,May 4\n" + HEADER
    ),
    "spelled-out header": as_lines("{}|{}|{}\n", RUN, "Query ID|DOC-ID| Score\n"),
    "spaces after commas": as_lines(' {} , "{}", {}\n', RUN, "qid, docno, score\n"),
    "decimal commas": as_lines("{};{};{}\n", COMMAS, "sep=;\nquery_id;doc_id;score\n"),
    "grouped thousands": as_lines('{},{},"{:,}"\n', RUN, HEADER),
    "saved index": as_lines("0,{},{},{},\n", RUN, ",query_id,doc_id,score,\n"),
    "row numbers": as_lines("1,{},{},{}\n", RUN, "#," + HEADER),
    "short rows": as_lines("{},{},{}\n", RUN, "query_id,doc_id,score,note\n"),
    "lines in a cell": as_lines('{},{},{},"a\n""b"""\n', RUN, "query_id,doc_id,score,note\n"),
    "bare quotes among tabs": as_lines('{}\t{}\t{}\t"a" "b\n', RUN, "qid\tdoc\tscore\tnote\n"),
    "aligned columns": as_lines("{:<6}{:<8}{}\n", RUN, "qid   docid   score\n"),
    "scores without a header": as_lines("{}\t{}\t{}\n", RUN),
    "TREC with mixed blanks": as_lines(" {}\tQ0  {} \t1\t{} tag \r\n\n", RUN),
    "TREC with comments": as_lines("{} x {} 1 {} tag\n# a b c 1 2\n", RUN, "# query doc score\n"),
    "TREC with words after the tag": as_lines("{} Q0 {} 1 {} tag, and more\n", RUN),
    "TREC with a header": as_lines("{} Q0 {} 1 {} x\n", RUN, "qid Q0 docid rank score tag\n"),
}


@pytest.mark.parametrize("kind", AS_PEOPLE_SAVE_IT)
def test_untidy_files(save, kind):
    assert rows_of(inputs.run(save(AS_PEOPLE_SAVE_IT[kind]))) == sorted(RUN)


IN_MEMORY = {
    "arrow": lambda table: table,
    "pandas": lambda table: table.to_pandas(),
    "categories": lambda table: table.to_pandas().astype({"query_id": "category"}),
    "index": lambda table: table.to_pandas().set_index(["query_id", "doc_id"]),
    "polars": pl.from_arrow,
    "polars categories": lambda table: pl.from_arrow(table).cast({"doc_id": pl.Categorical}),
    "columns": pa.Table.to_pydict,
    "columns by index": lambda table: table.to_pandas().to_dict(),
    "records": pa.Table.to_pylist,
    "nested": lambda _: as_nested(RUN),
}


@pytest.mark.parametrize("kind", IN_MEMORY)
def test_frames_and_dicts(kind):
    assert rows_of(inputs.run(IN_MEMORY[kind](as_table(RUN, "score")))) == sorted(RUN)


@pytest.mark.parametrize(
    ("cells", "ids"),
    [
        ([7.0, 1.5], ["7", "1.5"]),
        ([2**62 + 1, 7], [str(2**62 + 1), "7"]),
        (pd.Series([7, " a ", 8.0], dtype=object), ["7", "a", "8"]),
        ([uuid.UUID(int=1)], [str(uuid.UUID(int=1))]),
    ],
)
def test_typed_ids_become_text(cells, ids):
    run = inputs.run(pd.DataFrame({"query_id": "q", "doc_id": cells}))
    assert run.table["doc_id"].to_pylist() == ids


def test_json_lines_keep_ids_that_look_like_times_or_change_type(save):
    lines = [
        '{"qid": "2024-01-01", "doc": 1, "score": 1}',
        '{"qid": "2024-01-01", "doc": "b", "score": 0.5}',
    ]
    expected = [("2024-01-01", "1", 1), ("2024-01-01", "b", 0.5)]
    assert rows_of(inputs.run(save(lines[0]))) == expected[:1]
    assert rows_of(inputs.run(save("\n".join(lines)))) == expected


@pytest.mark.parametrize(
    "text",
    [
        "1\ta\t1\n1\tb\t2\n",
        "query_id,doc_id,rank\n1,b,2\n1,a,1\n",
        "query_id,doc_id,title\n1,a,Lamp\n1,b,Desk\n",
        '{"1": ["a", "b"], "2": []}',
    ],
)
def test_ranks_or_row_order_stand_in_for_scores(save, text):
    assert rows_of(inputs.run(save(text))) == [("1", "a", -1), ("1", "b", -2)]


def test_trec_runs_order_by_score_unless_told_otherwise(save):
    path = save("1 Q0 a 2 9 x\n")
    assert rows_of(inputs.run(path)) == [("1", "a", 9)]
    assert rows_of(inputs.run(path, rank="4")) == [("1", "a", -2)]


def test_tabs_let_ids_hold_spaces(save):
    assert rows_of(inputs.qrels(save("red shoes\ta\t1\n"))) == [("red shoes", "a", 1)]


def test_quepid_case_ratings(save):
    qrels = inputs.qrels(save("query,docid,rating\n -tv,a,3\nunrated,,\n"))
    assert rows_of(qrels) == [("-tv", "a", 3)]


def test_quepid_raters_are_averaged_and_blank_is_not_zero(save):
    qrels = inputs.qrels(save("query,docid,r1,r2,r3\ntv,a,3,,1\ntv,b,,,\n"))
    assert rows_of(qrels) == [("tv", "a", 2)]
    assert qrels.counts == {"labels": 1, "skipped": {"blank_grade": 1}}


def test_whole_numbers_in_a_workbook_are_ids(save):
    path = save(workbook(labels=[["query_id", "doc_id", "grade"], [7, 1234567890123, 2]]))
    assert rows_of(inputs.qrels(path)) == [("7", "1234567890123", 2)]


def test_a_merged_cell_of_a_workbook_holds_for_each_of_its_rows(save):
    book = openpyxl.Workbook()
    for row in [["Title"], ["query_id", "device"], [1, "phone"], [2], [3]]:
        book.active.append(row)
    for cells in ("A1:B1", "B3:B4", "D3:D9"):
        book.active.merge_cells(cells)
    queries = inputs.queries(save(written(lambda book, sink: book.save(sink), book)))
    assert rows_of(queries) == [("1", "phone"), ("2", "phone"), ("3", "(none)")]


def test_columns_without_a_header_go_by_number(save):
    run = inputs.run(save("1 u a 1 5 x\n1 v a 2 6 x\n"), rank=4, list_id=2)
    assert rows_of(run) == [("1", "a", -2, "v"), ("1", "a", -1, "u")]
    with pytest.raises(DataError, match="no column '7'"):
        inputs.run(save("1 Q0 a 1 5 x\n"), rank=7)


def test_batches_merge_by_mean_grade():
    merged = inputs.qrels(
        [{"q": {"a": 1, "b": 0}}, {"q": {"a": 2}}, {"r": {"a": 1}, "q": {"a": 6}}]
    )
    assert rows_of(merged) == [("q", "a", 3), ("q", "b", 0), ("r", "a", 1)]


def test_any_table_reads_as_text_without_its_title_and_empty_rows(save):
    path = save("Export of 4 May\n\nsku;price;note\n007;1,5;\n;;\n8;2;x\n")
    assert inputs.read_table(path).to_pydict() == {
        "sku": ["007", "8"],
        "price": ["1,5", "2"],
        "note": ["", "x"],
    }


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.234,5", "2", "1,234"], [1234.5, 2, 1.234]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1 234,5", "−1e3"], [1234.5, -1000]),
        (["+1", " .5", "", "n/a"], [1, 0.5, float("nan"), float("nan")]),
    ],
)
def test_the_column_shows_how_its_numbers_are_written(cells, numbers):
    assert inputs.as_numbers(pa.array(cells)) == pytest.approx(numbers, nan_ok=True)


def test_queries_keep_text_weight_and_segments(save):
    text = (
        "qid,query,Weight,device\n1,tv,2,phone\n2,,0.5,\n3,a,1,PHONE.\n4,b,1,phone\n4,b,1,phone\n"
    )
    queries = inputs.queries(save(text))
    assert queries.segment_columns == ("device",)
    assert queries.table.to_pydict() == {
        "query_id": ["1", "2", "3", "4"],
        "text": ["tv", None, "a", "b"],
        "weight": [2, 0.5, 1, 1],
        "device": ["phone", "(none)", "phone", "phone"],
    }


def segment_values(cells):
    table = inputs.queries({"query_id": range(len(cells)), "kind": cells}).table
    return table["kind"].to_pylist()


@pytest.mark.parametrize(
    "cells",
    [
        ["mobile", "Mobile"],
        ["(none)", "(None)"],
        ["Café", "Café", "cafe\N{COMBINING ACUTE ACCENT}."],
        ["New York", "New York", "new  york", "New\N{NO-BREAK SPACE}York"],
        ["mobile", "mobile", "ｍｏｂｉｌｅ"],
    ],
)
def test_spellings_of_a_segment_merge_in_any_row_order(cells):
    assert segment_values(cells) == segment_values(cells[::-1]) == [cells[0]] * len(cells)


def test_segment_values_that_differ_stay_apart():
    cells = ["C", "C++", "C#", "C...", "1.5", "15", "15.", "10²", "102", ".", "...", "e", "é"]
    assert segment_values(cells) == cells


@pytest.mark.parametrize(
    "text",
    [
        "q1\tred, big shoes\nq2\ttv\n",
        '{"_id": "q1", "text": "red, big shoes", "metadata": {}}\n{"_id": "q2", "text": "tv"}\n',
    ],
)
def test_topics_and_beir_queries(save, text):
    assert rows_of(inputs.queries(save(text))) == [("q1", "red, big shoes"), ("q2", "tv")]


def test_a_topic_that_reads_like_a_column_name_is_no_header(save):
    assert rows_of(inputs.queries(save("1\ttv\n2\tquery\n"))) == [("1", "tv"), ("2", "query")]


def test_documents_give_their_titles(save):
    titles = inputs.documents(save("sku,price,name\n007,1,Lamp\n"), doc="sku")
    assert titles.to_pylist() == [{"doc_id": "007", "title": "Lamp"}]
