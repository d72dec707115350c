"""Damaged files are read rightly or refused with a `DataError`, never anything else."""

import csv
import io
import math
import random

import pytest

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import DataError
from tests.inputs.samples import GRADES, RUN, formats, rows_of

SPLINTERS = [*(bytes([byte]) for byte in b'\0\xff\n\r\t ,;"#{}[]:-.e9'), b"nan", b"", b'""']
N_TRIALS = 25
READERS = {
    "run": (inputs.run, RUN, formats(RUN, "score")),
    "qrels": (inputs.qrels, GRADES, formats(GRADES, "relevance")),
}


def damaged(data, rng, start=0):
    at = rng.randrange(start, len(data))
    if rng.random() < 0.2:
        return data[:at]
    return data[:at] + rng.choice(SPLINTERS) + data[at + rng.randrange(3) :]


def outcomes(save, read, data, start=0):
    """Yield each damaged file that was not refused, with what was read."""
    rng = random.Random(0)
    for _ in range(N_TRIALS):
        path = save(damaged(data, rng, start))
        try:
            yield path.read_bytes(), read(path)
        except DataError as error:
            assert str(path) in str(error)  # noqa: PT017 (a refusal is one of two right outcomes)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("kind", READERS["run"][2])
def test_whatever_is_read_is_a_sound_table(save, reader, kind):
    read, original, files = READERS[reader]
    for _, result in outcomes(save, read, files[kind]):
        rows = rows_of(result)
        assert len({row[:2] for row in rows}) == len(rows) > 0
        assert all(query and doc and not math.isnan(value) for query, doc, value in rows)
        if kind in ("gzip", "parquet", "xlsx"):
            assert rows == sorted(original), "these formats carry checksums"


def plain_trec(text):
    rows = (line.split() for line in text.replace("\r", "\n").split("\n"))
    return [(r[0], r[2], r[3 if len(r) == 4 else 4]) for r in rows if r and r[0][0] != "#"]


def plain_csv(text):
    rows = list(csv.reader(io.StringIO(text, newline=""), skipinitialspace=True))[1:]
    return [
        [cell.strip() for cell in row[:3]] for row in rows if row[2:3] not in ([], [""], ["nan"])
    ]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("kind", "plain"), [("trec", plain_trec), ("csv", plain_csv), ("quoted", plain_csv)]
)
def test_damaged_text_reads_as_a_plain_parser_would(save, reader, kind, plain):
    read, _, files = READERS[reader]
    n_read = 0
    for data, result in outcomes(save, read, files[kind], start=files[kind].index(b"\n") + 1):
        cells = plain(data.decode())
        expected = [(query, doc, float(value.replace(",", "."))) for query, doc, value in cells]
        assert rows_of(result) == sorted(row for row in expected if not math.isnan(row[2])), data
        n_read += 1
    assert n_read


@pytest.mark.parametrize("kind", ["csv", "lines", "parquet"])
def test_damaged_queries_and_documents_have_each_id_once(save, kind):
    data = formats([("1", "a", 1.5), ("2", "b", 2.0), ("3", "c", 0.0)], "weight")[kind]
    for _, queries in outcomes(save, inputs.queries, data):
        ids = queries.table["query_id"].to_pylist()
        assert len(set(filter(None, ids))) == len(ids)
    for _, titles in outcomes(save, lambda path: inputs.documents(path, title="weight"), data):
        ids = titles["doc_id"].to_pylist()
        assert len(set(filter(None, ids))) == len(ids)
