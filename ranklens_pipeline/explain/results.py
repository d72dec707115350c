"""What the explanations return."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from ranklens_pipeline.results import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Importance(Result):
    """A row per segment and feature: all queries first, and in each the largest `drop` first.

    `drop` is the mean fall in the metric when the feature is shuffled within queries, with a 95%
    interval over queries. `model_importance` is its share of the library's own measure.
    """

    metric: str
    value: float
    """The metric with nothing shuffled."""
    groups: dict[str, tuple[str, ...]]
    """The features of each row that stands for several."""
    constant: tuple[str, ...]
    """Features that no shuffle can move, being the same for all documents of each query."""

    @property
    def shown_columns(self) -> list[str]:
        has_segments = len(self.table["segment"].unique()) > 1
        has_own = self.table["model_importance"].null_count < self.table.num_rows
        return [
            *(["segment", "n_queries"] if has_segments else []),
            *("feature", "drop", "ci_low", "ci_high"),
            *(["model_importance"] if has_own else []),
        ]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PairExplanation(Result):
    """A row per feature, largest first. The contributions sum to `score_b - score_a`."""

    query_id: str
    doc_a: str
    doc_b: str
    score_a: float
    score_b: float


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class WorstQueries(Result):
    """A row per query, worst first.

    Shuffling a feature in `hurt_by` raises that query's metric, and one in `helped_by` lowers it.
    """

    metric: str
    movers: pa.Table
    """query_id, feature and drop, for every feature that moves one of these queries."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Diagnosis(Result):
    """A row for each of the queries that lost most, with the document that fell and why."""

    metric: str
    segment: str
    causes: pa.Table
    """cause, n_queries and share of the loss, over all the queries that lost."""
    lists: pa.Table
    """The top of both rankers' lists for the queries in `table`."""
    suspects: pa.Table
    """feature, share of the push behind the swaps, and n_queries where it pushed hardest."""

    shown: ClassVar = ("query_id", "baseline", "candidate", "cause", "doc_id", "feature")

    @property
    def first_suspect(self) -> dict[str, Any] | None:
        """The first row of `suspects`, if that feature pushed the wrong way at all."""
        return next((row for row in self.suspects[:1].to_pylist() if (row["share"] or 0) > 0), None)
