import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_svmlight_file

from ranklens_pipeline import DataError
from ranklens_pipeline.inputs.features import features


def read(tmp_path, text, name="features.txt", **columns):
    (tmp_path / name).write_bytes(text.encode())
    return features(tmp_path / name, **columns).table.to_pydict()


def test_a_text_file_gets_the_types_of_its_cells(tmp_path):
    text = (
        "Export of May\n\nQID;Doc;Label;rating;price;new;zip\n"
        "7;a;2;4;1,5;True;007\n;;;;;;\n7;b;;5;;false;120\n"
    )
    assert read(tmp_path, text) == {
        "query_id": ["7", "7"],
        "doc_id": ["a", "b"],
        "relevance": [2.0, None],
        "rating": [4, 5],
        "price": [1.5, None],
        "new": [True, False],
        "zip": ["007", "120"],
    }


def test_a_point_is_read_where_its_column_shows_what_it_means(tmp_path):
    found = read(tmp_path, "query_id;doc_id;x;y\nq;a;1.200;1.200\nq;b;1,25;0.5\n")
    assert (found["x"], found["y"]) == ([1200, 1.25], [1.2, 0.5])


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_with_their_own_column_names(kind):
    frame = kind(
        {
            "search": [7, 7],
            "sku": ["a", "b"],
            "stars": [1, 0],
            "score": [0.5, 0.25],
            "brand": ["x", "y"],
        }
    )
    found = features(frame, query="search", doc="sku", relevance="stars")
    assert found.names == ("score", "brand")
    assert found.table.to_pylist()[1] == {
        "query_id": "7",
        "doc_id": "b",
        "relevance": 0.0,
        "score": 0.25,
        "brand": "y",
    }


def test_letor_rows_are_sparse_and_may_name_their_documents(tmp_path):
    text = (
        "# made today\r\n2 qid:7 1:0.5 3:-1e2 #docid = GX1 inc = 1\r\n"
        "\r\n0\tqid:7  2:4 #docid = GX2\r\n"
    )
    assert read(tmp_path, text, query="ignored") == {
        "query_id": ["7", "7"],
        "doc_id": ["GX1", "GX2"],
        "relevance": [2.0, 0.0],
        "1": [0.5, 0.0],
        "2": [0.0, 4.0],
        "3": [-100.0, 0.0],
    }


@pytest.mark.parametrize(
    ("comments", "ids"),
    [
        (["# x", "# y", "# z"], ["x", "y", "z"]),
        (["# tv", "# tv", "# tv"], ["7-1", "8-1", "7-2"]),
        ([""] * 3, ["7-1", "8-1", "7-2"]),
    ],
)
def test_letor_documents_without_ids_are_counted(tmp_path, comments, ids):
    text = "".join(f"1 qid:{q} 1:1 {comment}\n" for q, comment in zip("787", comments, strict=True))
    assert read(tmp_path, text)["doc_id"] == ids


def test_letor_files_of_different_widths_line_up(tmp_path):
    (tmp_path / "a.txt").write_text("1 qid:1 1:5\n")
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(b"0 qid:2 0:1 2:3"))
    assert features(tmp_path).table.select(["0", "1", "2"]).to_pydict() == {
        "0": [0, 1],
        "1": [5, 0],
        "2": [0, 3],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 qid:1 1:1\n\n0 qid:1 1:x\n", "line 3: '0 qid:1 1:x' is not like"),
        ("1 qid:1 1:1\n0 1:2\n", "line 2"),
        ("1 qid:1 1:1 1:2\n", "line 1: .* each feature once"),
        ("1 qid:1 999999999:1\n", "above 9999"),
        ("1 qid:1 9999:1\n" * 60_000, "over 536,870,912 feature values"),
        (
            "1 qid:1 1:1 #docid=a\n0 qid:1 1:2 #docid=a\n",
            "line 2: query '1' has features for document 'a' twice",
        ),
        ("query_id,doc_id,x\nq,a,1\nq,a,2\n", "line 3: .* twice"),
        ("query_id,doc_id,x\nq,,1\n", "line 2: column 'doc_id' is empty"),
        ("query_id,doc_id,relevance,x\nq,a,good,1\n", "'good' is not a number"),
        ("query_id;doc_id;x;sales\nq;a;1,25;35\nq;b;2;1.200\n", "'sales': '1.200' is ambiguous"),
        ("query_id,doc_id,relevance\nq,a,1\n", "no features"),
        ("query_id,doc_id,x\n", "no usable rows"),
        ("query_id,doc_id,x,x\nq,a,1,2\n", "several columns named 'x'"),
        ("query_id,sku,x\nq,a,1\n", "no column 'doc_id'"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_files_say_where_and_why(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, text)


def test_mslr_reads_as_in_scikit_learn(public_data):
    path = public_data / "mslr-sample" / "msn1.fold1.test.5k.txt.gz"
    matrix, grades, queries = load_svmlight_file(path, query_id=True)
    found = features(path)
    assert_array_equal(np.column_stack([found.numbers(n) for n in found.names]), matrix.toarray())
    assert_array_equal(found.numbers("relevance"), grades)
    assert_array_equal(found.numbers("query_id"), queries)
