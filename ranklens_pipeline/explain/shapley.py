"""Shapley values of score(B) - score(A). A coalition takes its features from B, the rest from A."""

from collections.abc import Callable
from math import comb

import numpy as np
from scipy.special import beta

from ranklens_pipeline.explain.forest import LEAF, Forest
from ranklens_pipeline.explain.progress import Listener, Progress
from ranklens_pipeline.explain.scoring import Scorer
from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask

Score = Callable[[Floats], Floats]

MAX_EXACT_FEATURES = 12
WALKS_PER_BATCH = 20_000
CELLS_PER_BATCH = 2**22


def shapley_values(
    scorer: Scorer,
    a: Floats,
    b: Floats,
    *,
    orders: int,
    seed: int,
    listener: Listener | None = None,
) -> tuple[Floats, Floats]:
    """Return the values and their standard errors. Shapes: (pairs, features) throughout."""
    if scorer.forest:
        return tree_shapley(scorer.forest, a, b), np.zeros(a.shape)
    rng, progress = np.random.default_rng(seed), Progress("Explaining swaps", len(a), listener)
    values, errors = np.empty((2, *a.shape))
    for pair in range(len(a)):
        values[pair], errors[pair] = model_shapley(
            scorer.score, a[pair], b[pair], orders=orders, rng=rng
        )
        progress.advance(1)
    return values, errors


def tree_shapley(forest: Forest, a: Floats, b: Floats) -> Floats:
    """Return exact values. Shapes: (pairs, features) twice -> (pairs, features).

    A coalition reaches a leaf if it holds the n_b features that must come from B to get there, and
    none of the n_a that must come from A. Of that game each of the former gets the leaf's value
    times 1 / (n_b C(n_a + n_b, n_b)), and each of the latter loses the like (Lundberg et al. 2020).
    """
    step = max(1, WALKS_PER_BATCH // len(forest.roots))
    return np.concatenate(
        [_walk(forest, a[at : at + step], b[at : at + step]) for at in range(0, len(a), step)]
    )


def _walk(forest: Forest, a: Floats, b: Floats) -> Floats:
    read_a, read_b = forest.read(a), forest.read(b)
    values = np.zeros(a.shape)
    pairs, nodes = forest.start(len(a))
    # What each walk has assumed: 1 + feature if it comes from B, minus that from A, else 0.
    assumed = np.zeros((len(nodes), 0), dtype=np.int32)
    while len(nodes):
        ended = forest.feature[nodes] == LEAF
        signs = np.sign(assumed[ended])
        walk, level = np.nonzero(signs)
        sign, n_assumed = signs[walk, level], np.abs(signs).sum(axis=1)[walk]
        n_alike = (n_assumed + sign * signs.sum(axis=1)[walk]) // 2
        shares = sign * forest.value[nodes[ended][walk]] * beta(n_alike, n_assumed - n_alike + 1)
        np.add.at(values, (pairs[ended][walk], np.abs(assumed[ended][walk, level]) - 1), shares)

        pairs, nodes, assumed = pairs[~ended], nodes[~ended], assumed[~ended]
        with_a, with_b = forest.descend(nodes, read_a, pairs), forest.descend(nodes, read_b, pairs)
        mark = forest.feature[nodes] + 1
        from_a, from_b = ((assumed == side[:, None]).any(axis=1) for side in (-mark, mark))
        forks = (with_a != with_b) & ~from_a & ~from_b
        nodes = np.concatenate([np.where(from_b, with_b, with_a), with_b[forks]])
        pairs = np.concatenate([pairs, pairs[forks]])
        assumed = np.block(
            [[assumed, np.where(forks, -mark, 0)[:, None]], [assumed[forks], mark[forks, None]]]
        )
    return values


def model_shapley(
    score: Score, a: Floats, b: Floats, *, orders: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return one pair's values and their standard errors. Shapes: (features,) throughout.

    They are exact if A and B differ in at most 12 features. Otherwise they are means over random
    orders, each taken forwards and backwards, and still sum to the difference.
    """
    differing = np.flatnonzero((a != b) & ~(np.isnan(a) & np.isnan(b)))

    def worth(coalitions: Mask) -> Floats:
        from_b = np.zeros((len(coalitions), len(a)), dtype=bool)
        from_b[:, differing] = coalitions
        return score(np.where(from_b, b, a))

    values, errors = np.zeros((2, len(a)))
    if len(differing) <= MAX_EXACT_FEATURES:
        values[differing] = _over_all_coalitions(worth, len(differing))
    else:
        n_batches = min(orders, 1 + orders * len(differing) * len(a) // CELLS_PER_BATCH)
        places = rng.permuted(np.tile(np.arange(len(differing)), (orders, 1)), axis=1)
        draws = np.concatenate(
            [
                (_along_orders(worth, batch) + _along_orders(worth, len(differing) - 1 - batch)) / 2
                for batch in np.array_split(places, n_batches)
            ]
        )
        values[differing] = draws.mean(axis=0)
        errors[differing] = draws.std(axis=0, ddof=1) / np.sqrt(orders)
    return values, errors


def _over_all_coalitions(worth: Callable[[Mask], Floats], n: int) -> list[float]:
    """A coalition's number has one bit per feature."""
    numbers = np.arange(2**n)
    coalitions = numbers[:, None] >> np.arange(n) & 1 == 1
    worths = worth(coalitions)
    by_size = np.array([0.0, *(1 / (size * comb(n, size)) for size in range(1, n + 1))])
    weights = by_size[coalitions.sum(axis=1)]
    return [
        weights[members] @ (worths[members] - worths[numbers[members] ^ 1 << feature])
        for feature, members in enumerate(coalitions.T)
    ]


def _along_orders(worth: Callable[[Mask], Floats], places: Indices) -> Floats:
    """Return what each feature adds on joining, given its place in each order."""
    n_orders, n = places.shape
    coalitions = places[:, None, :] < np.arange(n + 1)[:, None]
    steps = np.diff(worth(coalitions.reshape(-1, n)).reshape(n_orders, n + 1))
    return np.take_along_axis(steps, places, axis=1)
