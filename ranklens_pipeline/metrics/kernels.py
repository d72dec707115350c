"""The built-in metrics. Each takes lists that are already cut at `k`, and gives a value for each.

`rel` is the lowest relevant grade. A list whose query has nothing relevant scores 0.
"""

from typing import Literal

import numpy as np

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.arrays import Floats, Indices, offsets_of, owners, ranges
from ranklens_pipeline.metrics.lists import Hits, RankedLists

Gain = Literal["linear", "exp"] | tuple[tuple[float, float], ...]
"""The grade itself, 2^grade - 1, or (grade, gain) pairs."""

MAX_EXPONENT = 256


def dcg(lists: RankedLists, *, gain: Gain = "linear") -> Floats:
    """Sum of gain / log2(rank + 1) (Järvelin and Kekäläinen 2002)."""
    hits = lists.hits
    return lists.total(hits.owner, _gains(hits.grade, gain) / np.log2(hits.rank + 1))


def ndcg(lists: RankedLists, *, k: int | None, gain: Gain = "linear") -> Floats:
    """DCG as a share of the best that the query's judged documents allow."""
    ideal = lists.remember(("ideal dcg", k, gain), lambda: _ideal_dcg(lists, k, gain))
    return _share(dcg(lists, gain=gain), ideal)


def average_precision(lists: RankedLists, *, rel: float = 1) -> Floats:
    """Sum of the precision at each relevant document, over all of the query's relevant ones."""
    hits = _relevant(lists, rel)
    precisions = _ordinals(lists, hits) / hits.rank
    return _share(lists.total(hits.owner, precisions), lists.n_judged_from(rel))


def reciprocal_rank(lists: RankedLists, *, rel: float = 1) -> Floats:
    """1 / rank of the first relevant document."""
    hits = _relevant(lists, rel)
    first = hits.where(np.diff(hits.owner, prepend=-1) > 0)
    return lists.total(first.owner, 1 / first.rank)


def precision(lists: RankedLists, *, k: int | None, rel: float = 1) -> Floats:
    """Relevant documents over k, however short the list; without a cutoff, over its length."""
    return _share(_n_relevant(lists, rel), _n_ranks(lists, k))


def recall(lists: RankedLists, *, rel: float = 1) -> Floats:
    """The share of the query's relevant documents that the list holds."""
    return _share(_n_relevant(lists, rel), lists.n_judged_from(rel))


def f1(lists: RankedLists, *, k: int | None, rel: float = 1) -> Floats:
    """The harmonic mean of precision and recall."""
    return _share(2 * _n_relevant(lists, rel), _n_ranks(lists, k) + lists.n_judged_from(rel))


def success(lists: RankedLists, *, rel: float = 1) -> Floats:
    """1 if the list holds a relevant document."""
    return np.minimum(_n_relevant(lists, rel), 1)


def r_precision(lists: RankedLists, *, rel: float = 1) -> Floats:
    """Precision at R, the number of relevant documents that the query has."""
    hits, n_relevant = _relevant(lists, rel), lists.n_judged_from(rel)
    return _share(lists.total(hits.owner, hits.rank <= n_relevant[hits.owner]), n_relevant)


def bpref(lists: RankedLists, *, rel: float = 1) -> Floats:
    """How seldom judged non-relevant documents precede relevant ones (Buckley and Voorhees 2004).

    As in trec_eval, a negative grade counts as unjudged.
    """
    n_relevant = lists.n_judged_from(rel)
    n_comparable = np.minimum(n_relevant, lists.n_judged_from(0) - n_relevant)
    graded = lists.hits.where(lists.hits.grade >= 0)
    is_relevant = graded.grade >= rel
    hits = graded.where(is_relevant)
    n_above = _ordinals(lists, graded)[is_relevant] - _ordinals(lists, hits)
    penalties = _share(np.minimum(n_above, n_relevant[hits.owner]), n_comparable[hits.owner])
    return _share(lists.total(hits.owner, 1 - penalties), n_relevant)


def err(lists: RankedLists, *, max_rel: float = 4) -> Floats:
    """Expected reciprocal rank (Chapelle et al. 2009); (2^grade - 1) / 2^max_rel stop at each."""
    _require_at_most(lists, max_rel, "err")
    hits = lists.hits.where(lists.hits.grade > 0)
    stops = np.exp2(hits.grade - max_rel) - 2.0**-max_rel
    ordinals = _ordinals(lists, hits)
    # A running product within each list, by doubling: after a step, each covers twice as many.
    reached = np.where(ordinals > 1, 1 - np.roll(stops, 1), 1.0)
    for step in 2 ** np.arange(int(ordinals.max(initial=0)).bit_length()):
        reached = np.where(ordinals > step, reached * np.roll(reached, step), reached)
    return lists.total(hits.owner, reached * stops / hits.rank)


def rbp(
    lists: RankedLists, *, p: float = 0.8, rel: float = 1, max_rel: float | None = None
) -> Floats:
    """Rank-biased precision (Moffat and Zobel 2008): binary, or graded as grade / max_rel."""
    hits = lists.hits
    if max_rel is None:
        gains = (hits.grade >= rel).astype(np.float64)
    else:
        _require_at_most(lists, max_rel, "rbp")
        gains = _gains(hits.grade, "linear") / max_rel
    return lists.total(hits.owner, gains * (1 - p) * p ** (hits.rank - 1))


def rbp_residual(lists: RankedLists, *, p: float = 0.8) -> Floats:
    """What RBP would gain if unjudged documents, and all beyond the list, were relevant.

    As in trec_eval, a negative grade counts as unjudged.
    """
    hits = lists.hits.where(lists.hits.grade >= 0)
    return 1 - lists.total(hits.owner, (1 - p) * p ** (hits.rank - 1))


def judged(lists: RankedLists) -> Floats:
    """The share of the returned documents that have a grade."""
    return _share(lists.total(lists.hits.owner), _n_ranks(lists, None))


def _gains(grades: Floats, gain: Gain) -> Floats:
    positive = np.maximum(grades, 0)
    if gain == "linear":
        return positive
    if gain == "exp":
        if positive.max(initial=0) > MAX_EXPONENT:
            raise DataError(f"A grade of {positive.max():g} is too large for gain=exp. Use linear.")
        return np.exp2(positive) - 1
    # A whole grade that is not listed gains itself; a fractional one lies between its neighbours.
    listed = dict(gain)
    wholes = np.unique([np.floor(positive), np.ceil(positive)]).tolist()
    known = sorted({*listed, *wholes, 0})
    mapped: Floats = np.interp(positive, known, [listed.get(grade, grade) for grade in known])
    return np.where(grades < 0, 0, mapped)


def _ideal_dcg(lists: RankedLists, k: int | None, gain: Gain) -> Floats:
    gains = _gains(lists.judged, gain)
    rows = np.flatnonzero(gains > 0)
    offsets = np.searchsorted(rows, lists.judged_offsets)
    owner, gains = owners(offsets), gains[rows]
    # Gains take few values, so one sort of integers orders them within every list.
    rising = np.sort(gains)
    levels = rising[np.diff(rising, prepend=0) > 0]
    lowest_of_list = owner * len(levels) + len(levels) - 1
    best_first = levels[lowest_of_list - np.sort(lowest_of_list - np.searchsorted(levels, gains))]
    rank = ranges(1, np.diff(offsets))
    discounted = best_first / np.log2(rank + 1)
    return lists.total(owner, discounted if k is None else np.where(rank <= k, discounted, 0))


def _relevant(lists: RankedLists, rel: float) -> Hits:
    return lists.hits.where(lists.hits.grade >= rel)


def _n_relevant(lists: RankedLists, rel: float) -> Floats:
    return lists.total(lists.hits.owner, lists.hits.grade >= rel)


def _n_ranks(lists: RankedLists, k: int | None) -> Floats:
    return lists.lengths.astype(np.float64) if k is None else np.full(len(lists), float(k))


def _ordinals(lists: RankedLists, hits: Hits) -> Indices:
    """Number the hits of each list from 1."""
    before = offsets_of(np.bincount(hits.owner, minlength=len(lists)))
    return np.arange(1, len(hits.owner) + 1) - before[hits.owner]


def _share(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def _require_at_most(lists: RankedLists, max_rel: float, name: str) -> None:
    highest = lists.judged.max(initial=0)
    if highest > max_rel:
        raise DataError(
            f"The labels hold a grade of {highest:g}, above {name}'s max_rel of {max_rel:g}. "
            f"Write {name}(max_rel={highest:g}), or whatever the top of your scale is."
        )
