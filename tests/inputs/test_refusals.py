"""Bad or ambiguous input stops with its place and a remedy."""

import gzip
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.inputs import sources
from tests.inputs.samples import rows_of, workbook, written

RUN, QRELS = "query_id,doc_id,score\n", "query_id,doc_id,relevance\n"
TREC = "1 Q0 a 1 2 x\n1 Q0 b 2 1 x\n"
BAD_RUNS = [
    ("Title\n\n" + RUN + '1,"a\nb",1\n\n1,c,high\n', "line 7: in column 'score', 'high' is not a"),
    (RUN + "1,a,1\n1,,2\n1,b,x\n", "line 3: column 'doc_id' is empty"),
    (RUN + "1,a,1,5\n", "line 2: the row has the wrong number of cells"),
    (RUN + '1,a,1\n1,"b,2\n1,c,3\n', "line 3: the row cannot be split"),
    (RUN + '1,a,"1,234"\n', "'1,234' is ambiguous"),
    (RUN + '1,a,"1,5"\n1,b,2.5\n', "'1,5' is ambiguous"),
    ("# note\n" + TREC + "\n# note\n1 Q0 c 3 nan x\n", "line 6: the score is empty or NaN"),
    (TREC + "1 Q0 my doc 3 0.5 x\n", "line 3: the row has the wrong number"),
    (TREC + "1 Q0 doc 7 3 0.5 x\n", "line 3: the row has the wrong number"),
    (TREC + "1 Q0 c 3 0.", "line 3: the row has the wrong number"),
    (TREC + "2 Q0 a 1 1 x\n1 Q0 a 3 0 x\n", "line 4: query '1' lists document 'a' twice"),
    ("1\ta\t3\n1\tb\t2\n1\tc\t1\n", "may hold ranks or scores"),
    ("1\ta\t0\n1\tb\t7\n1\tc\t0\n", "its third column may hold"),
    ("query_id,doc_id,prediction\n1,a,0.2\n", "'prediction' may be one"),
    ("query_id,doc_id,y_hat\n1,a,0.2\n", "'y_hat' may be one"),
    ("query_id,sku,score\n1,a,1\n", "no column 'doc_id'; it has 'query_id', 'sku'.*--doc-column"),
    ("query_id,doc_id,score,score\n1,a,1,2\n", "several columns named 'score'"),
    ('{"1": {"a": 1, "a": 2}}', "key 'a' twice"),
    ('{"1": {"a": "x"}}', "query '1', document 'a'"),
    ('{"1": {"a": 1}, "2": ["a"]}', "query '2'.* does not fit"),
    ('{"qid": 1, "doc": "a", "score": 1}\n\n{"qid": 1, "doc": "b"}\n', "line 3: the score is"),
    ('{"qid": 1, "doc": "a"}\n{"qid": 1, "do', "line 2: this is not valid JSON"),
    ('{"qid": 1, "doc": ["a"]}\n{"qid": 2, "doc": ["a"]}', "one id or text in each row"),
    (RUN, "no usable rows"),
    ("\n \n", "is empty"),
    ((RUN + "1,é,1\n").encode("cp1252"), "not UTF-8"),
    ((RUN + "1,a,1\n").encode("utf-16-le"), "not UTF-8"),
    (gzip.compress(TREC.encode())[:-9], "cannot be read"),
    (b"PAR1 cut short", "cannot be read"),
]
BAD_QRELS = [
    (QRELS + "1,a,1\n1,b,1\n1,a,2\n", "line 4: query '1' has different grades for document 'a'"),
    (QRELS + "1,a,inf\n", "line 2: the grade is too large"),
    (QRELS + "1,a,\n", r"no usable rows \(blank grade: 1\)"),
    ("1 0 a 1\n1 0 b 1\n1 0 c\n", "line 3: the row has the wrong number"),
    ("query_id,doc_id,clicks\n1,a,7\n", "no column 'relevance'"),
    ("query_id,doc_id,rank,score\n1,a,1,7\n", "as a run does"),
    ("query,docid,rank\ntv,a,1\n", "no column 'relevance'; it has 'query'"),
    ('{"1": {"a": [3, 2], "b": 1}}', "document 'a': in column 'score', .* is not a number"),
    (TREC, "has 6 columns"),
    (workbook(a=[["qid", "doc", "grade"], [1, "a", "good"]]), "sheet 'a', row 2"),
    (workbook(a=[["qid", "doc", "grade"]], b=[["qid", "doc", "grade"]]), "several sheets"),
]
BAD_QUERIES = [
    ("query_id,device\n1,phone\n2,desk\n1,desk\n", "line 4: query_id '1' comes twice"),
    ("query_id,weight\n1,-1\n", "line 2: the weight is empty, negative or infinite"),
]


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        pytest.param(read, content, message, id=message)
        for read, cases in [
            (inputs.run, BAD_RUNS),
            (inputs.qrels, BAD_QRELS),
            (inputs.queries, BAD_QUERIES),
        ]
        for content, message in cases
    ],
)
def test_the_message_names_file_place_and_cause(save, read, content, message):
    path = save(content)
    with pytest.raises(DataError, match=message) as raised:
        read(path)
    assert str(raised.value).startswith(str(path))


def test_without_strictness_each_bad_row_is_counted_once(save):
    run = inputs.run(save(RUN + "1,a,1\n,,x\n1,b,x\n1,c,\n,,\n1,d,1,2\n1,a,2\n"), strict=False)
    assert rows_of(run) == [("1", "a", 2)]
    reasons = ["missing_id", "not_a_number", "missing_score", "misshapen_row", "repeated_document"]
    assert run.counts == {"rows": 1, "lists": 1, "skipped": dict.fromkeys(reasons, 1)}


def test_repeated_labels_merge(save):
    assert inputs.qrels(save(QRELS + "1,a,1\n1,a,1\n")).counts["skipped"] == {"repeated_label": 1}
    assert rows_of(inputs.qrels(save(QRELS + "1,a,1\n1,a,2\n"), strict=False)) == [("1", "a", 1.5)]


@pytest.mark.parametrize("ids", [np.array([2.0**53 + 2]), np.array([2**24 + 2], np.float32)])
def test_ids_that_a_float_has_rounded_are_refused(ids):
    with pytest.raises(DataError, match="too large to have kept its digits"):
        inputs.run(pd.DataFrame({"query_id": "q", "doc_id": ids}))


def test_a_list_lies_in_one_segment():
    rows = {"query_id": ["p", "q", "q"], "doc_id": ["a", "a", "b"], "device": ["x", "x", "y"]}
    with pytest.raises(DataError, match="query 'q' has several values in column 'device'"):
        inputs.run(rows, segments="device")


def test_a_misspelled_column_gets_a_suggestion():
    with pytest.raises(DataError, match="Did you mean 'logit'"):
        inputs.run({"query_id": ["q"], "doc_id": ["a"], "score": [1], "logit": [2]}, score="logti")


def test_something_that_is_no_table_is_refused():
    with pytest.raises(UsageError, match="of type int"):
        inputs.run(7)


def test_a_format_that_is_read_whole_has_a_limit(save, monkeypatch):
    monkeypatch.setattr(sources, "MAX_WHOLE_BYTES", 1000)
    with pytest.raises(DataError, match="over 1,000 bytes"):
        inputs.run(save(gzip.compress(b'{"q": ' + b" " * 1000 + b'["a"]}')))


CAPPED = """
import resource, sys
import pyarrow
from ranklens_pipeline import DataError, inputs
pyarrow.set_cpu_count(2)
pyarrow.set_memory_pool(pyarrow.system_memory_pool())
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for path in sys.argv[1:]:
    try:
        inputs.qrels(path)
    except DataError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_input_past_a_limit_is_refused_within_a_gigabyte(save):
    endless = gzip.compress(b"x" * (1 << 22), 1) * 1000
    far_corner = openpyxl.Workbook()
    far_corner.active["A1"] = far_corner.active["XFD1048576"] = 1
    contents = {
        "has no row in": endless,
        "has a line of over": gzip.compress(b"1 0 a 1\n") + endless,
        "nested too deeply": "[" * 100_000,
        "too deeply": '{"qid": 1}\n' * 200 + '{"qid": ' + "[" * 100_000 + "]" * 100_000 + "}",
        "share few keys": "".join(f'{{"{n}": 1}}\n' for n in range(20_000)),
        "thousands of digits": '{"q": {"a": ' + "9" * 100_000 + "}}",
        "Delete stray cells": written(lambda book, sink: book.save(sink), far_corner),
    }
    paths = [save(content, str(number)) for number, content in enumerate(contents.values())]
    done = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for expected, message in zip(contents, done.stdout.splitlines(), strict=True):
        assert expected in message
