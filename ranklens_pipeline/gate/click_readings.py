"""What the clicks say about the `reward` guard in each segment."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.config.gate import REWARD, GateSettings, margin_size
from ranklens_pipeline.gate.guards import Guards
from ranklens_pipeline.gate.readings import Basis, Reading, Sampling, absent, too_few
from ranklens_pipeline.segments import OVERALL
from ranklens_pipeline.stats.means import Estimate

if TYPE_CHECKING:
    from ranklens_pipeline.offpolicy.evidence import RewardEvidence

_UNSHOWN = {
    "they are left out": "",
    "they count against the candidate": "_worst",
    "they count for the candidate": "_best",
}
"""Each way to credit documents that the log never showed, and the suffix of its columns."""


def click_readings(
    rewards: RewardEvidence, guards: Guards, settings: GateSettings, level: float
) -> dict[tuple[str, str], list[Reading]]:
    """Read the clicks for each propensity and each way of crediting unshown documents."""
    if rewards.refusal or not rewards.table.num_rows:
        why = f"the clicks allow no estimate. {rewards.refusal or ''}".rstrip(". ")
        return {("", ""): [absent(REWARD, OVERALL, Basis.CLICKS, why)]}
    curves = rewards.table["propensity"]
    return {
        (curve, unshown): _readings(
            rewards.table.filter(pc.equal(curves, curve)), suffix, guards, settings, level
        )
        for curve in pc.unique(curves).to_pylist()
        for unshown, suffix in _UNSHOWN.items()
    }


def _readings(
    table: pa.Table, suffix: str, guards: Guards, settings: GateSettings, level: float
) -> list[Reading]:
    names = ("baseline", f"delta{suffix}", f"std_error{suffix}", "ess")
    baselines, deltas, errors, sizes = (table[name].to_numpy() for name in names)
    sizes = np.nan_to_num(sizes)
    estimate = Estimate(deltas, errors, np.where(sizes >= 2, sizes, np.nan))
    figures = np.column_stack(
        [baselines, deltas, errors, sizes, estimate.p_fall, estimate.p_rise, estimate.lower(level)]
    )
    rows = table.select(["segment", "n_queries", "n_impressions"]).to_pylist()
    total = max(row["n_impressions"] for row in rows)

    readings = {segment: absent(REWARD, segment, Basis.CLICKS) for segment in guards.protected}
    for row, (baseline, delta, error, ess, p_fall, p_rise, bound) in zip(
        rows, figures.tolist(), strict=True
    ):
        segment, n_queries, size = row.values()
        must_clear, is_thin = segment in guards.protected, ess < settings.min_ess
        thinness = (
            f"the clicks have an effective sample size of {int(ess)}, under {settings.min_ess:g}"
        )
        scarcity = too_few(n_queries, settings.min_queries, "queries") if must_clear else ""
        sampling = Sampling(
            unit="impressions",
            size=size,
            total=total,
            least=size * settings.min_ess / max(ess, 1),
            deviation=error * math.sqrt(size),
        )
        readings[segment] = Reading(
            metric=REWARD,
            segment=segment,
            basis=Basis.CLICKS,
            n_queries=n_queries,
            delta=delta,
            margin=margin_size(guards.margin(REWARD, segment), baseline),
            p_fall=p_fall,
            p_rise=math.nan if is_thin else p_rise,
            can_block=not is_thin,
            must_clear=must_clear,
            lower_bound=bound if must_clear else math.nan,
            # More impressions of the same few queries would settle nothing.
            sampling=None if scarcity else sampling,
            obstacle=thinness if is_thin else scarcity,
        )
    return list(readings.values())
