"""LETOR and SVMlight files: `grade qid:7 1:0.5 2:0 # comment`. An absent feature is 0."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask, ranges, to_numpy
from ranklens_pipeline.inputs.columns import excerpt, matches
from ranklens_pipeline.inputs.grouping import group_rows
from ranklens_pipeline.inputs.layout import HEAD_BYTES
from ranklens_pipeline.inputs.parallel import parallel_map
from ranklens_pipeline.inputs.raw import MemoryTable
from ranklens_pipeline.inputs.sources import is_url, open_binary, reading, shown

MAX_FEATURE = 9999
MAX_CELLS = 2**29
PIECE_BYTES = 2**22

_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|nan)"
_ROW = rf"(?i)^{_NUMBER}\s+qid:\S+(\s+\d{{1,9}}:{_NUMBER})*$"
_DOC_ID = r"(?i)#(?:.*?\bdoc_?id\s*[=:])\s*(?P<id>\S+)"
_LONE_WORD = r"#\s*(?P<id>\S+)\s*$"


@dataclass(frozen=True)
class _Piece:
    labels: pa.Table
    """line, query_id, doc_id, word (a comment of one word) and relevance."""
    rows: Indices
    features: Indices
    values: Floats


def is_letor(path: str) -> bool:
    if not (is_url(path) or Path(path).is_file()):
        return False  # Looking into a pipe would empty it.
    with reading(path), open_binary(path) as stream:
        head = stream.read(HEAD_BYTES)
    return bool(re.match(rb"(?i)(\xef\xbb\xbf)?(\s|#.*\n)*+\S+[ \t]+qid:", head))


def letor_tables(paths: Sequence[str]) -> list[MemoryTable]:
    """Return a table for each file, all with the same features, which are named by number."""
    files = {shown(path): _pieces(path) for path in paths}
    pieces = [piece for file in files.values() for piece in file]
    first = min(int(piece.features.min(initial=1)) for piece in pieces)
    last = max(int(piece.features.max(initial=0)) for piece in pieces)
    if (last + 1) * sum(piece.labels.num_rows for piece in pieces) > MAX_CELLS:
        raise DataError(
            f"{shown(paths[0])}: over {MAX_CELLS:,} feature values. Keep fewer queries."
        )
    return [_table(name, file, range(first, last + 1)) for name, file in files.items()]


def _pieces(path: str) -> list[_Piece]:
    with reading(path):
        return list(parallel_map(lambda lines: _parse(*lines, shown(path)), _lines(path)))


def _lines(path: str) -> Iterator[tuple[pa.Array, int]]:
    """Yield runs of lines, each with the number of its first."""
    n_lines = 0
    with io.TextIOWrapper(open_binary(path), encoding="utf-8-sig") as text:
        while lines := text.readlines(PIECE_BYTES):
            yield pa.array(lines), n_lines + 1
            n_lines += len(lines)


def _parse(lines: pa.Array, first_line: int, name: str) -> _Piece:
    text = pc.ascii_trim_whitespace(pc.list_element(pc.split_pattern(lines, "#", max_splits=1), 0))
    filled = np.flatnonzero(to_numpy(pc.binary_length(text)))
    lines, text = lines.take(filled), text.take(filled)

    def refuse(faulty: Mask, rows: Indices, problem: str) -> None:
        if faulty.any():
            row = rows[faulty.argmax()]
            line = excerpt(text[row].as_py())
            raise DataError(f"{name}, line {first_line + filled[row]}: {line} {problem}")

    refuse(~matches(text, _ROW), np.arange(len(text)), "is not like `2 qid:7 1:0.5 2:0`. Mend it.")
    words = pc.ascii_split_whitespace(text)
    cells = pc.list_slice(words, 2)
    halves = pc.split_pattern(cells.flatten(), ":")
    rows = to_numpy(pc.list_parent_indices(cells))
    features = to_numpy(pc.list_element(halves, 0).cast(pa.int64()))
    refuse(features > MAX_FEATURE, rows, f"has a feature above {MAX_FEATURE}. Number them from 1.")
    out_of_order = (np.diff(features) <= 0) & (np.diff(rows) == 0)
    refuse(out_of_order, rows, "must list each feature once, in rising order.")
    labels = {
        "line": first_line + filled,
        "query_id": pc.utf8_slice_codeunits(pc.list_element(words, 1), len("qid:")),
        "doc_id": pc.struct_field(pc.extract_regex(lines, _DOC_ID), "id"),
        "word": pc.struct_field(pc.extract_regex(lines, _LONE_WORD), "id"),
        "relevance": pc.list_element(words, 0).cast(pa.float64()),
    }
    values = to_numpy(pc.list_element(halves, 1).cast(pa.float64()))
    return _Piece(pa.table(labels), rows.astype(np.int32), features.astype(np.int16), values)


def _table(name: str, pieces: list[_Piece], numbers: range) -> MemoryTable:
    labels = pa.concat_tables(piece.labels for piece in pieces)
    columns, n_before = np.zeros((len(numbers), labels.num_rows)), 0
    for piece in pieces:
        columns[piece.features - numbers.start, n_before + piece.rows] = piece.values
        n_before += piece.labels.num_rows
    table = pa.table(
        {
            "query_id": labels["query_id"],
            "doc_id": _doc_ids(labels),
            "relevance": labels["relevance"],
            **dict(zip(map(str, numbers), columns, strict=True)),
        }
    )
    raw = MemoryTable(table, name, place=lambda row: f"line {labels['line'][row]}")
    raw.has_own_names = False
    return raw


def _doc_ids(labels: pa.Table) -> pa.ChunkedArray:
    """Take `# docid = x`, or a lone word that tells a query's rows apart, or else count them."""
    if labels["doc_id"].null_count < labels.num_rows:
        return labels["doc_id"]
    has_words = labels["word"].null_count == 0
    if has_words and len(group_rows(labels, ["query_id", "word"]).lengths) == labels.num_rows:
        return labels["word"]
    queries = group_rows(labels, ["query_id"])
    places = ranges(1, queries.lengths)
    if queries.order is not None:
        places[queries.order] = places.copy()
    # With the query in it, a made-up id cannot pass for a real one in someone's labels.
    return pc.binary_join_element_wise(labels["query_id"], pa.array(places).cast(pa.string()), "-")
