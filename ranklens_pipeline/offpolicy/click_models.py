"""Which click model predicts a log's held-out clicks better."""

from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.arrays import Floats, Indices, ratio
from ranklens_pipeline.offpolicy import sources
from ranklens_pipeline.offpolicy.clicks import Clicks
from ranklens_pipeline.offpolicy.em import maximise
from ranklens_pipeline.offpolicy.harvesting import Trials
from ranklens_pipeline.offpolicy.ids import sum_by
from ranklens_pipeline.results import Result

HELD_OUT_SHARE = 0.25
MAX_CELLS = 200_000
DEEPEST = 100
"""Deeper positions share one examination."""
CLEAR_LEAD = 3.0
"""In standard errors."""


def compare_click_models(log: Any, *, seed: int = 0, **columns: str) -> Result:
    """Fit both click models on three quarters of a log's rows, and score them on the rest.

    Each predicts a row's click from the document and what stands above it. In `position`,
    examination depends on the position alone. In `cascade` it is 1 down to the first click, and
    a fitted chance per position after it, so that a second click is unlikely but not impossible.

    The rows hold `log_likelihood` per held-out row, `perplexity`, and `lead` over the other model
    with its `std_error`.
    """
    statistics = sources.statistics(log, cascade=True, **columns)
    rng = np.random.default_rng(seed)
    trials = _sampled(_trials(Clicks.of(statistics, statistics.segments)), rng)
    train, test = _split(trials, rng)
    position, after_click = np.divmod(trials.slot, 2)
    by_position = _log_chances(train, position, first_is_certain=False)
    by_cascade = _log_chances(train, position * after_click, first_is_certain=True)

    outcomes = np.stack([test.n_clicked, test.n_shown - test.n_clicked])
    n_rows = outcomes.sum()
    fit = ratio(np.array([np.sum(outcomes * own) for own in (by_position, by_cascade)]), n_rows)
    lead = fit - fit[::-1]
    scatter = np.sum(outcomes * (by_position - by_cascade - lead[0]) ** 2)
    table = pa.table(
        {
            "model": ["position", "cascade"],
            "log_likelihood": fit,
            "perplexity": np.exp(-fit),
            "lead": lead,
            "std_error": np.full(2, ratio(np.sqrt(scatter), n_rows)),
        }
    )
    better = clearly_better(table)
    verdict = f"The {better} click model fits" if better else "Neither click model clearly fits"
    counts = {"held_out_rows": int(n_rows), "better": better}
    return Result(table=table, counts=counts, notes=(f"{verdict} the log better.",))


def clearly_better(click_models: pa.Table | None) -> str | None:
    """Return the click model that fits clearly better, if they were compared and one does."""
    rows = [] if click_models is None else click_models.to_pylist()
    return next((row["model"] for row in rows if row["lead"] > CLEAR_LEAD * row["std_error"]), None)


def _trials(clicks: Clicks) -> Trials:
    """Return trials whose slot is 2 x (position - 1), plus 1 if a click stands above."""
    every, first = clicks.cells, clicks.first_cells
    if first is None:
        raise DataError("These click statistics lack the cascade counts. Pass the log.")
    slot = 2 * (np.minimum(every.position, DEEPEST) - 1)
    trials = Trials(
        np.tile(every.pair, 2),
        np.append(slot, slot + 1),
        np.append(first.n_shown, every.n_shown - first.n_shown),
        np.append(first.n_rewarded, every.n_rewarded - first.n_rewarded),
    )
    return trials.where(trials.n_shown > 0).merged()


def _sampled(trials: Trials, rng: np.random.Generator) -> Trials:
    """Keep random items: a large log settles the question long before its end."""
    kept = rng.random(trials.item.max(initial=0) + 1) * len(trials.item) < MAX_CELLS
    trials = trials.where(kept[trials.item])
    return Trials((np.cumsum(kept) - 1)[trials.item], trials.slot, trials.n_shown, trials.n_clicked)


def _split(trials: Trials, rng: np.random.Generator) -> tuple[Trials, Trials]:
    """Hold out each row by a coin toss. Rows of one cell are alike, so counts are enough."""
    clicked = rng.binomial(trials.n_clicked.astype(int), HELD_OUT_SHARE).astype(float)
    shown = clicked + rng.binomial((trials.n_shown - trials.n_clicked).astype(int), HELD_OUT_SHARE)
    train = Trials(trials.item, trials.slot, trials.n_shown - shown, trials.n_clicked - clicked)
    return train, Trials(trials.item, trials.slot, shown, clicked)


def _log_chances(train: Trials, slot: Indices, *, first_is_certain: bool) -> Floats:
    """Return the log probability of a click, and of none, in each cell."""
    trials = Trials(train.item, slot, train.n_shown, train.n_clicked)
    item_clicked, slot_clicked = (
        sum_by(trials.item, trials.n_clicked),
        sum_by(slot, trials.n_clicked, 1),
    )
    examination = np.ones(len(slot_clicked))
    # EM crawls from afar. Matching each factor's clicks in turn comes close in a few steps.
    for _ in range(20):
        examined = sum_by(trials.item, trials.n_shown * examination[slot])
        typical = (item_clicked.sum() + 1) / (examined.sum() + 2)
        attractiveness = (item_clicked + 2 * typical) / (examined + 2)
        expected = sum_by(slot, trials.n_shown * attractiveness[trials.item], 1)
        examination = (slot_clicked + 0.5) / (expected + 0.5)
        examination = (examination / examination[0]).clip(max=0.99)
        examination[0] = 1.0 if first_is_certain else 0.99
    typical = min(typical, 0.9)
    examination, attractiveness = maximise(
        trials,
        examination,
        attractiveness.clip(max=0.99),
        # Two imagined shows of a typical document keep a rare one from a chance of 0 or 1.
        lambda n_liked, n_shown: (n_liked + 2 * typical) / (n_shown + 2),
        n_steps=30,
    )
    chance = examination[slot] * attractiveness[trials.item]
    return np.stack([np.log(chance), np.log1p(-chance)])
