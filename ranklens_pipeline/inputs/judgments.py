"""Relevance labels: one grade for each (query, document) pair."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.inputs import sources
from ranklens_pipeline.inputs.arrays import (
    Floats,
    Indices,
    contiguous,
    from_numpy,
    owners,
    to_numpy,
)
from ranklens_pipeline.inputs.columns import Names, excerpt, find_column, names_for
from ranklens_pipeline.inputs.grouping import (
    Groups,
    equal_pairs,
    first_equal_rows,
    group_rows,
    spans,
)
from ranklens_pipeline.inputs.layout import is_unnamed
from ranklens_pipeline.inputs.parallel import parallel_map
from ranklens_pipeline.inputs.raw import RawTable
from ranklens_pipeline.inputs.rows import Cells, Reader, no_rows, place_of_repeat, total_skipped
from ranklens_pipeline.inputs.tables import open_tables

MAX_GRADE = 1e100
"""Sums and squares of grades within this stay finite."""
_SCHEMA = pa.schema({"query_id": pa.string(), "doc_id": pa.string(), "relevance": pa.float64()})


@dataclass(frozen=True)
class LabelIndex:
    """Labels laid out query after query."""

    queries: Groups
    doc_ids: pa.Array
    grades: Floats

    @classmethod
    def of(cls, table: pa.Table) -> "LabelIndex":
        queries = group_rows(table, ["query_id"])
        doc_ids, grades = contiguous(table["doc_id"]), to_numpy(table["relevance"])
        if queries.order is None:
            return cls(queries, doc_ids, grades)
        return cls(queries, doc_ids.take(from_numpy(queries.order)), grades[queries.order])

    def repeats(self) -> tuple[Indices, Indices]:
        """Return (earlier, later): the rows of the table that grade one pair, two by two."""

        def within(span: slice) -> Indices:
            offsets = self.queries.offsets[span.start : span.stop + 1]
            pairs = equal_pairs(owners(offsets), self.doc_ids[offsets[0] : offsets[-1]])
            return np.stack(pairs) + int(offsets[0])

        pairs = np.hstack(list(parallel_map(within, spans(self.queries.lengths))))
        earlier, later = pairs if self.queries.order is None else self.queries.order[pairs]
        return earlier, later


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Qrels:
    """Labels. `table` has query_id, doc_id and relevance, with each pair once and no nulls."""

    name: str
    table: pa.Table
    counts: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def index(self) -> LabelIndex:
        return LabelIndex.of(self.table)

    def __repr__(self) -> str:
        n_queries = self.index.queries.keys.num_rows
        return f"Qrels({self.name!r}: {self.table.num_rows:,} labels, {n_queries:,} queries)"


def qrels(
    source: Any,
    *,
    query: Names = None,
    doc: Names = None,
    relevance: Names = None,
    name: str | None = None,
    strict: bool = True,
    may_be_blank: bool = False,
) -> Qrels:
    """Read labels from files, a frame or a dict. Several sources merge by mean grade per pair.

    A blank grade leaves its pair unjudged. A bad row, or two grades for one pair in one file, is a
    `DataError`; without `strict` the row is skipped, the grades are averaged, and both are counted.
    A source with only blank grades is an error unless it is one of several, or `may_be_blank`.
    """
    if isinstance(source, Qrels):
        return source
    if holds_sources(source):
        options: dict[str, Any] = {"query": query, "doc": doc, "relevance": relevance}
        options |= {"strict": strict, "may_be_blank": may_be_blank or len(source) > 1}
        return mean_grades(*(qrels(part, **options) for part in source), name=name)
    expected = [names_for("query", query), names_for("doc", doc)]
    raws = open_tables(source, expected, name=name or "qrels")
    batches = [
        _read(_reader(raw, query, doc, relevance), name, strict, may_be_blank or len(raws) > 1)
        for raw in raws
    ]
    return mean_grades(*batches, name=name)


def mean_grades(*batches: Qrels, name: str | None = None) -> Qrels:
    """Merge batches of labels. A pair in several of them gets the mean of its grades."""
    if not batches:
        raise UsageError("No labels were given. Give at least one batch.")
    if len(batches) == 1:
        return batches[0]
    dropped = total_skipped(*(batch.counts for batch in batches))
    name = name or " + ".join(batch.name for batch in batches)
    graded = [batch.table for batch in batches if batch.table.num_rows]
    if not graded:
        raise no_rows(name, dropped)
    return _counted(name, _averaged(pa.concat_tables(graded)), dropped)


def holds_sources(source: Any) -> bool:
    """Tell a list of frames, runs or nested dicts from a list of paths or of records."""
    if not isinstance(source, list | tuple) or not source or sources.is_paths(source):
        return False
    first = source[0]
    if isinstance(first, dict):
        return not any(np.isscalar(value) for value in first.values())
    return not isinstance(first, list | tuple)


def _read(reader: Reader, name: str | None, strict: bool, may_be_blank: bool) -> Qrels:
    dropped: Counter[str] = Counter()
    tables = list(reader.tables(strict=strict, dropped=dropped))
    name = name or sources.stem(reader.raw.name)
    if not tables:
        if may_be_blank and set(dropped) == {"blank_grade"}:
            return _counted(name, _SCHEMA.empty_table(), dropped)
        raise no_rows(reader.raw.name, dropped)
    table = pa.concat_tables(tables)
    labels = _counted(name, table, dropped)
    earlier, later = labels.index.repeats()
    if not len(later):
        return labels

    grades = to_numpy(table["relevance"])
    conflicts = later[grades[earlier] != grades[later]]
    if strict and len(conflicts):
        (pair,) = table.select(["query_id", "doc_id"]).slice(conflicts.min(), 1).to_pylist()
        raise DataError(
            f"{place_of_repeat([reader], pair)}: query {excerpt(pair['query_id'])} has different "
            f"grades for document {excerpt(pair['doc_id'])}. Keep one, or give each rater a file. "
            "--no-strict (strict=False) averages them."
        )
    dropped += Counter(averaged_grade=len(conflicts), repeated_label=len(later) - len(conflicts))
    return _counted(name, _averaged(table), dropped)


def _counted(name: str, table: pa.Table, dropped: Counter[str]) -> Qrels:
    return Qrels(name=name, table=table, counts={"labels": len(table), "skipped": dict(dropped)})


def _averaged(table: pa.Table) -> pa.Table:
    first = first_equal_rows(*LabelIndex.of(table).repeats(), table.num_rows)
    counts = np.bincount(first, minlength=table.num_rows)
    # Adding in order of grade makes the mean the same for any order of the batches.
    grades = to_numpy(table["relevance"])
    order = np.argsort(grades)
    sums = np.bincount(first[order], grades[order], table.num_rows)
    kept = np.flatnonzero(counts)
    pairs = table.select(["query_id", "doc_id"]).take(from_numpy(kept))
    return pairs.append_column("relevance", from_numpy(sums[kept] / counts[kept]))


def _reader(raw: RawTable, query: Names, doc: Names, relevance: Names) -> Reader:
    if raw.has_header:
        query_column, doc_column = raw.require("query", query), raw.require("doc", doc)
        raters = _quepid_raters(raw, relevance) or [raw.require("relevance", relevance)]
        if relevance is None and raters[0].lower() == "score" and find_column(raw.columns, "rank"):
            raise DataError(
                f"{raw.name} has scores and ranks, as a run does. If these are labels, name the "
                "grades with --relevance-column, or with `relevance` in YAML or Python."
            )
    elif len(raw.columns) in (3, 4):
        query_column, doc_column = raw.numbered(query, "1"), raw.numbered(doc, raw.columns[-2])
        raters = [raw.numbered(relevance, raw.columns[-1])]
    else:
        raise DataError(
            f"{raw.name} has {len(raw.columns)} columns and no header with query_id, doc_id and "
            "relevance. Add one, or write TREC qrels: query 0 document grade."
        )

    def convert(cells: Cells) -> dict[str, Any]:
        grades = _mean_of_raters(cells, raters)
        query_ids = cells.ids(query_column)
        # Quepid writes a query without ratings as a row with neither document nor grade.
        cells.drop(np.isnan(grades), "blank_grade")
        return {"query_id": query_ids, "doc_id": cells.ids(doc_column), "relevance": grades}

    return Reader(raw, [query_column, doc_column, *raters], convert)


def _quepid_raters(raw: RawTable, relevance: Names) -> list[str]:
    """A book of judgements has `query,docid`, then a column for each rater."""
    is_book = [column.lower() for column in raw.columns[:2]] == ["query", "docid"]
    if not is_book or relevance or raw.find("relevance", None) or raw.find("rank", None):
        return []
    return [column for column in raw.columns[2:] if not is_unnamed(column)]


def _mean_of_raters(cells: Cells, raters: list[str]) -> Floats:
    grades = np.stack([cells.numbers(column) for column in raters])
    too_large = np.fmax.reduce(np.abs(grades)) > MAX_GRADE
    cells.reject(too_large, "not_a_number", lambda _: "the grade is too large. Correct it.")
    if len(raters) == 1:
        return grades.ravel()
    with np.errstate(invalid="ignore"):
        means: Floats = np.nansum(grades, axis=0) / np.sum(~np.isnan(grades), axis=0)
    return means
