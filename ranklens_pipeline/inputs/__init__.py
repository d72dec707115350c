"""Files and frames in, validated Arrow tables out."""

from ranklens_pipeline.inputs.columns import as_ids, as_numbers, find_column, require_column
from ranklens_pipeline.inputs.judgments import Qrels, mean_grades, qrels
from ranklens_pipeline.inputs.lookups import Queries, documents, queries
from ranklens_pipeline.inputs.runs import Run, ranker, run
from ranklens_pipeline.inputs.tables import read_table

__all__ = [
    "Qrels",
    "Queries",
    "Run",
    "as_ids",
    "as_numbers",
    "documents",
    "find_column",
    "mean_grades",
    "qrels",
    "queries",
    "ranker",
    "read_table",
    "require_column",
    "run",
]
