"""Deciding which columns of a file make a run, and what orders its documents."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.inputs.arrays import from_numpy, strings, table_of
from ranklens_pipeline.inputs.columns import Names, parse_numbers, require_column
from ranklens_pipeline.inputs.grouping import key_codes, stretch_starts, value_codes
from ranklens_pipeline.inputs.raw import RawTable
from ranklens_pipeline.inputs.rows import Cells, Reader
from ranklens_pipeline.inputs.sources import reading
from ranklens_pipeline.inputs.text_files import TREC_RUN_WIDTH

_RESERVED = ("query_id", "doc_id", "score", "rank", "list_id", "relevance", "answered", "seed")
_LIKE_AN_ORDER = re.compile(r"(?i)scor|rank|^pos|pred|prob|logit|simil|dist|order|bm25")


class RunColumns(NamedTuple):
    """The columns that the user named."""

    query: Names
    doc: Names
    score: Names
    rank: Names
    list_id: Names
    segments: tuple[str, ...]


def run_reader(raw: RawTable, named: RunColumns) -> Reader:
    """Return the reader of one file or frame of a run."""
    if reserved := [column for column in named.segments if column in _RESERVED]:
        raise UsageError(f"{reserved[0]!r} cannot be a segment. Copy it under another name.")
    query, doc, score, rank = (_by_name if raw.has_header else _by_position)(raw, named)
    order = score or rank
    list_id = raw.find("list_id", named.list_id) if raw.has_header else raw.numbered(named.list_id)
    remedy = "A segment is a column of the run or of the queries table."
    segments = {
        name: require_column(raw.columns, name, where=raw.name, remedy=remedy)
        for name in named.segments
    }
    used = [column for column in (query, doc, order, list_id, *segments.values()) if column]

    def convert(cells: Cells) -> dict[str, Any]:
        columns = {"query_id": cells.ids(query), "doc_id": cells.ids(doc)}
        if order:
            values = cells.numbers(order)
            message = f"the {'score' if score else 'rank'} is empty or NaN. Give a number."
            cells.reject(np.isnan(values), "missing_score", lambda _: message)
            columns["score"] = values if score else -values
        if list_id:
            columns["list_id"] = cells.ids(list_id)
        return columns | {name: cells.segment_values(column) for name, column in segments.items()}

    optional = [name for name, column in (("score", order), ("list_id", list_id)) if column]
    notes = () if order else _row_order_notes(raw, used)
    return Reader(raw, used, convert, ("query_id", "doc_id", *optional, *segments), notes)


def _by_name(raw: RawTable, named: RunColumns) -> tuple[str, str, str | None, str | None]:
    query, doc = raw.require("query", named.query), raw.require("doc", named.doc)
    prefers_rank = named.rank is not None and named.score is None and raw.has_own_names
    score = None if prefers_rank else raw.find("score", named.score)
    return query, doc, score, None if score else raw.find("rank", named.rank)


def _by_position(raw: RawTable, named: RunColumns) -> tuple[str, str, str | None, str | None]:
    query = raw.numbered(named.query, "1")
    score, rank = raw.numbered(named.score), raw.numbered(named.rank)
    if len(raw.columns) >= TREC_RUN_WIDTH - 1:
        return query, raw.numbered(named.doc, "3"), score or (None if rank else "5"), rank
    if score or rank:
        return query, raw.numbered(named.doc, "2"), score, rank
    if len(raw.columns) == 3:
        return (query, "2", None, "3") if _holds_ranks(raw) else (query, "2", "3", None)
    raise DataError(
        f"{raw.name} has {len(raw.columns)} columns and no header with query_id, doc_id and score. "
        "Add one, or write a TREC run: query Q0 document rank score tag."
    )


def _holds_ranks(raw: RawTable) -> bool:
    """Tell MS MARCO's `query doc rank` from `query doc score`. A wrong guess reverses each list."""
    sample = _first_rows(raw, ["1", "2", "3"])
    values, _ = parse_numbers(sample["3"], where=raw.name)
    numbers = values[np.isfinite(values)]
    is_whole = numbers == np.floor(numbers)
    if 2 * is_whole.sum() <= len(numbers):
        return False
    steps = np.diff(values, prepend=np.nan)
    steps[stretch_starts(table_of({"query": value_codes(sample["1"])}))] = np.nan
    only_falls = (steps < 0).any() and not (steps > 0).any()
    rows = sample.select(["1", "2", "3"]).filter(from_numpy(np.isfinite(values)))
    # Two documents of a query may share a score, such as a count of clicks, but not a rank.
    is_shared = key_codes(rows.select(["1", "3"])).max() < key_codes(rows).max()
    if numbers.min() in (0, 1) and is_whole.all() and not only_falls and not is_shared:
        return True
    raise DataError(
        f"{raw.name} has no header, and its third column may hold ranks or scores. "
        "Add a header, or pass --rank-column 3 or --score-column 3."
    )


def _row_order_notes(raw: RawTable, used: list[str]) -> tuple[str, ...]:
    unused = [column for column in raw.columns if column not in used]
    likely = [c for c in unused if _LIKE_AN_ORDER.search(c) or _holds_fractions(raw, c)]
    if likely:
        raise DataError(
            f"{raw.name} has no column 'score' or 'rank', but {likely[0]!r} may be one. Name it "
            "with --score-column or --rank-column (`score`, `rank`), or drop it to keep row order."
        )
    return (f"{raw.name} has no score or rank, so its row order counts.",) if unused else ()


def _holds_fractions(raw: RawTable, column: str) -> bool:
    try:
        values, _ = parse_numbers(_first_rows(raw, [column])[column], where=raw.name)
    except DataError:
        return False
    return bool((values > np.floor(values)).any())


def _first_rows(raw: RawTable, columns: list[str]) -> pa.Table:
    with reading(raw.name):
        piece = next(raw.pieces(columns), None)
        return piece() if piece else table_of(dict.fromkeys(columns, strings([])))
