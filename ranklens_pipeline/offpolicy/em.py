"""Expectation-maximisation for P(click) = examination of a slot x attractiveness of an item."""

from collections.abc import Callable

import numpy as np

from ranklens_pipeline.inputs.arrays import Floats, ratio
from ranklens_pipeline.offpolicy.harvesting import Trials
from ranklens_pipeline.offpolicy.ids import sum_by
from ranklens_pipeline.offpolicy.reward_model import TREES

EDGE = 1e-6
"""A probability of exactly 0 or 1 could never move again."""
PRIOR_SHOWS = 5
"""How many shows of an item say as much as its features."""

Attract = Callable[[Floats, Floats], Floats]
"""The M-step: from each item's expected attracted shows, and all its shows, to attractiveness."""


def maximise(
    trials: Trials,
    examination: Floats,
    attractiveness: Floats,
    attract: Attract,
    *,
    n_steps: int,
) -> tuple[Floats, Floats]:
    """Improve both factors from a start (Wang et al. 2018). An examination of 1 stays 1."""
    n_missed = trials.n_shown - trials.n_clicked
    item_shown, item_clicked, slot_shown, slot_clicked = (
        sum_by(codes, counts, len(factor))
        for codes, factor in ((trials.item, attractiveness), (trials.slot, examination))
        for counts in (trials.n_shown, trials.n_clicked)
    )
    for _ in range(n_steps):
        attractiveness = attractiveness.clip(EDGE, 1 - EDGE)
        seen, liked = examination[trials.slot], attractiveness[trials.item]
        missed = n_missed / (1 - seen * liked)
        n_seen = slot_clicked + sum_by(trials.slot, missed * seen * (1 - liked), len(examination))
        n_liked = item_clicked + sum_by(trials.item, missed * liked * (1 - seen), len(item_shown))
        previous, examination = examination, ratio(n_seen, slot_shown, otherwise=EDGE).clip(EDGE, 1)
        attractiveness = attract(n_liked, item_shown)
        if np.abs(examination / previous - 1).max() < 1e-5:
            break
    return examination, attractiveness.clip(EDGE, 1 - EDGE)


def em_curve(trials: Trials, start: Floats) -> Floats:
    """Return examination relative to the first slot, with a free attractiveness per item."""
    examination = 0.99 * start / start.max()
    clicked = sum_by(trials.item, trials.n_clicked)
    examined = sum_by(trials.item, trials.n_shown * examination[trials.slot])
    attractiveness = ratio(clicked, examined, otherwise=0.0).clip(max=0.99)
    examination, _ = maximise(
        trials, examination, attractiveness, lambda a, b: ratio(a, b, otherwise=0.0), n_steps=300
    )
    return examination / float(examination[0])


def regression_em_curve(trials: Trials, start: Floats, features: Floats, seed: int) -> Floats:
    """Return the same, with each attractiveness drawn towards trees on its row of `features`.

    The trees are only a prior. A logging ranker knows more than they do, and if they had the last
    word, its better documents would pass for better positions however long the log.
    """
    import lightgbm

    examination = 0.99 * start / start.max()
    examined = sum_by(trials.item, trials.n_shown * examination[trials.slot], len(features))
    observed = ratio(sum_by(trials.item, trials.n_clicked, len(features)), examined, otherwise=0.0)
    trees = lightgbm.Booster(
        {**TREES, "objective": "none", "min_data_in_leaf": 5, "seed": seed},
        lightgbm.Dataset(features, observed, params={**TREES, "feature_pre_filter": False}),
    )
    fitted = np.full(len(features), 0.5)

    def attract(n_liked: Floats, n_shown: Floats, n_trees: int = 4) -> Floats:
        def binomial(score: Floats, _: object) -> tuple[Floats, Floats]:
            fitted[:] = 1 / (1 + np.exp(-score))
            return n_shown * fitted - n_liked, n_shown * fitted * (1 - fitted)

        for _ in range(n_trees):
            trees.update(fobj=binomial)
        return ratio(n_liked + PRIOR_SHOWS * fitted, n_shown + PRIOR_SHOWS)

    first = attract(observed.clip(max=1) * examined, examined, n_trees=60)
    examination, _ = maximise(trials, examination, first, attract, n_steps=40)
    return examination / float(examination[0])
