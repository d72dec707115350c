"""Rows of (query, document) arranged as lists that a metric can read."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.inputs import Qrels
from ranklens_pipeline.inputs.arrays import Floats, Indices, contiguous, offsets_of, ranges
from ranklens_pipeline.inputs.grouping import ABSENT, PAIR, matching_rows, positions_in


def values_at(column: pa.ChunkedArray, rows: Indices) -> pa.ChunkedArray:
    """Return a column's cells, null for `ABSENT`."""
    return column.take(pa.array(rows, mask=rows == ABSENT))


def grades_of(table: pa.Table, qrels: Qrels) -> Floats:
    """Return each row's grade, NaN if it is unjudged."""
    return np.append(qrels.table["relevance"], np.nan)[matching_rows(table, qrels.table)]


def judged_grades(query_ids: pa.Array, qrels: Qrels) -> tuple[Floats, Indices]:
    """Return all the grades of each of these labelled queries, end to end, and their offsets."""
    labelled = qrels.index.queries
    places = positions_in(query_ids, labelled.keys["query_id"])
    lengths = labelled.lengths[places]
    return qrels.index.grades[ranges(labelled.offsets[places], lengths)], offsets_of(lengths)


def looked_up(ids: pa.Array, table: pa.Table | None, column: str) -> pa.Array:
    """Return each id's text in a table that has its ids first, or null if there is none."""
    if table is None or column not in table.column_names:
        return pa.nulls(len(ids), pa.string())
    return table[column].take(pc.index_in(ids, contiguous(table[0])))


def sample_pairs(table: pa.Table) -> str:
    """Return a few ids, for a message about tables that do not join."""
    rows = table.select(PAIR).slice(0, 3).to_pylist()
    return ", ".join(f"{row['query_id']}/{row['doc_id']}" for row in rows)
