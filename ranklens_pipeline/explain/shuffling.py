"""How far a metric falls, query by query, when features are shuffled among a query's documents."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.explain.lists import grades_of, judged_grades, sample_pairs
from ranklens_pipeline.explain.progress import Listener, Progress
from ranklens_pipeline.explain.scoring import Scorer
from ranklens_pipeline.inputs import Qrels
from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask, offsets_of, owners, ranges
from ranklens_pipeline.inputs.features import Features
from ranklens_pipeline.inputs.grouping import ABSENT, PAIR, group_rows, positions_in
from ranklens_pipeline.inputs.parallel import parallel_map
from ranklens_pipeline.metrics import Metric, RankedLists, rank_order

BLOCK_ROWS = 4096
BLOCK_CELLS = 2**21
"""Bounds a block's rows x features x repeats, and so the memory."""
FAST_PATH_WALKS = 20_000_000
"""With fewer walks through a tree than this, loading compiled code takes longer than it saves."""


@dataclass(frozen=True)
class Candidates:
    """The documents of labelled queries: queries by id, documents in the order that breaks ties."""

    qrels: Qrels
    query_ids: pa.Array
    offsets: Indices
    rows: Indices
    """Each document's row in the features."""
    grades: Floats

    @classmethod
    def of(cls, features: Features, qrels: Qrels) -> Self:
        pairs = features.table.select(PAIR)
        grades = grades_of(pairs, qrels)
        if np.isnan(grades).all():
            ours, theirs = (sample_pairs(table) for table in (pairs, qrels.table))
            raise DataError(
                f"No document of {features.name} ({ours}) has a label in {qrels.name} ({theirs}). "
                "Use the same ids in both."
            )
        rows = np.flatnonzero(
            positions_in(pairs["query_id"], qrels.index.queries.keys[0]) != ABSENT
        )
        rows = rows[pc.sort_indices(pairs["query_id"].take(rows)).to_numpy()]
        queries = group_rows(pairs.take(rows), ["query_id"])
        docs = pairs["doc_id"].take(rows).combine_chunks()
        rows = rows[rank_order(np.zeros(len(rows)), queries.offsets, docs)]
        return cls(qrels, queries.keys[0].combine_chunks(), queries.offsets, rows, grades[rows])

    def __len__(self) -> int:
        return len(self.query_ids)

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def take(self, queries: Indices) -> Self:
        lengths = self.lengths[queries]
        kept = ranges(self.offsets[queries], lengths)
        ids = self.query_ids.take(queries)
        return type(self)(self.qrels, ids, offsets_of(lengths), self.rows[kept], self.grades[kept])

    def blocks(self, n_rows: int) -> Iterator[Indices]:
        """Yield queries with about `n_rows` rows in all, and within a factor of two in length."""
        lengths = self.lengths
        size_class = np.ceil(np.log2(lengths))
        for size in np.unique(size_class):
            queries = np.flatnonzero(size_class == size)
            block_of = offsets_of(lengths[queries])[:-1] // n_rows
            yield from np.split(queries, np.flatnonzero(np.diff(block_of)) + 1)

    def varying(self, matrix: Floats) -> Mask:
        """Return which features differ between the documents of some query."""
        varies = np.zeros(matrix.shape[1], dtype=bool)
        first_rows = np.repeat(self.rows[self.offsets[:-1]], self.lengths)
        for start in range(0, len(self.rows), BLOCK_ROWS):
            span = slice(start, start + BLOCK_ROWS)
            own, first = matrix[self.rows[span]], matrix[first_rows[span]]
            varies |= ((own != first) & ~(np.isnan(own) & np.isnan(first))).any(axis=0)
            if varies.all():
                break
        return varies


class Meter:
    """Measures a block of queries under `n_variants` sets of scores at a time."""

    def __init__(self, block: Candidates, metric: Metric, n_variants: int) -> None:
        self._metric = metric
        places = np.arange(block.lengths.max())
        self._present = places < block.lengths[:, None]
        self._starts = block.offsets[:-1, None]
        self._cells = np.where(self._present, self._starts + places, 0)
        self._grades = block.grades
        self._read = self._present[:, : metric.depth]
        lengths = np.tile(self._read.sum(axis=1), n_variants)
        judged = judged_grades(pa.concat_arrays([block.query_ids] * n_variants), block.qrels)
        self._lists = RankedLists(np.zeros(lengths.sum()), offsets_of(lengths), *judged)

    def __call__(self, scores: Floats) -> Floats:
        """Shapes: (variants, rows) -> (variants, queries)."""
        keys = np.where(self._present, -scores.take(self._cells, axis=1), np.inf)
        order = np.argsort(keys, kind="stable")[..., : self._metric.depth]
        grades = self._grades[(self._starts + order)[:, self._read]]
        return self._metric(self._lists.with_grades(grades.ravel())).reshape(len(scores), -1)


def metric_values(scorer: Scorer, candidates: Candidates, metric: Metric) -> Floats:
    """Return each query's metric, with nothing shuffled."""
    values = np.empty(len(candidates))
    for queries in candidates.blocks(BLOCK_ROWS * 8):
        block = candidates.take(queries)
        values[queries] = Meter(block, metric, 1)(scorer.scores[None, block.rows])[0]
    return values


def metric_drops(
    scorer: Scorer,
    candidates: Candidates,
    metric: Metric,
    groups: list[list[int]],
    *,
    repeats: int,
    seed: int,
    fast_path: bool | None,
    listener: Listener | None,
) -> tuple[Floats, Floats]:
    """Return each query's metric, and its mean fall when each group of features is shuffled.

    Shapes: (queries,), (queries, groups).
    All groups get the same shuffles, so that chance does not set them apart.
    """
    forest = scorer.forest
    shuffled_scores: Callable[[Floats, Indices], tuple[Floats, Iterable[Floats]]]
    each: Callable[[Callable[[Indices], int], Iterable[Indices]], Iterable[int]]
    n_walks = len(candidates.rows) * len(groups) * repeats * (len(forest.roots) if forest else 0)
    if forest and groups and (n_walks >= FAST_PATH_WALKS if fast_path is None else fast_path):
        from ranklens_pipeline.explain.tree_kernel import TreeShuffler

        shuffled_scores, each = TreeShuffler(forest, groups).scores, parallel_map
    else:
        # The libraries use every core themselves, and a user's function may not be thread-safe.
        shuffled_scores, each = partial(_rescored, scorer, groups), map

    def measure(queries: Indices) -> int:
        block = candidates.take(queries)
        rng = np.random.default_rng([seed, queries[0]])
        donors = np.argsort(owners(block.offsets) + rng.random((repeats, len(block.rows))) / 2)
        scores, by_group = shuffled_scores(scorer.matrix[block.rows], donors)
        meter = Meter(block, metric, repeats)
        unshuffled = meter(np.tile(scores, (repeats, 1)))
        values[queries] = unshuffled[0]
        for group, shuffled in enumerate(by_group):
            drops[queries, group] = (unshuffled - meter(shuffled)).mean(axis=0)
        return len(block.rows)

    values, drops = np.empty(len(candidates)), np.empty((len(candidates), len(groups)))
    progress = Progress("Shuffling features", len(candidates.rows), listener)
    block_rows = min(BLOCK_ROWS, 1 + BLOCK_CELLS // (len(scorer.names) * repeats))
    for n_rows in each(measure, candidates.blocks(block_rows)):
        progress.advance(n_rows)
    return values, drops


def _rescored(
    scorer: Scorer, groups: list[list[int]], matrix: Floats, donors: Indices
) -> tuple[Floats, Iterable[Floats]]:
    """Score all the repeats of a group in one call of the model."""
    stacked = np.tile(matrix, (len(donors), 1))

    def shuffled(group: list[int]) -> Floats:
        own = stacked[:, group]
        stacked[:, group] = own[donors.ravel()]
        scores = scorer.score(stacked).reshape(donors.shape)
        stacked[:, group] = own
        return scores

    return scorer.score(matrix), map(shuffled, groups)
