"""How the gold sample was drawn: what each gold query stands for, and whether it looks random."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import bdtr, bdtrc

from ranklens_pipeline.checks import Check
from ranklens_pipeline.inputs import Queries
from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask, ratio
from ranklens_pipeline.labels.strata import group_codes, query_columns

CHANCE = 1e-4
"""A sample is called uneven only if a random one would be so less often than this."""
_REMEDY = "PPI++ needs gold queries drawn at random from all queries: use `ranklens sample`."


@dataclass(frozen=True)
class GoldDesign:
    stands_for: Floats
    """1 / P(sampled) for a gold query, and 0 for another."""
    strata: tuple[str, ...]
    checks: tuple[Check, ...]


def gold_design(
    is_gold: Mask,
    query_ids: pa.Array,
    queries: Queries | None,
    strata: Sequence[str],
    traits: Mapping[str, Indices],
) -> GoldDesign:
    """Weigh the gold queries by `strata`, and by any other column that they clearly favour.

    `traits` are further groupings of the queries, which a random sample has no reason to favour.
    """
    known = queries.segment_columns if queries else ()
    columns = query_columns(query_ids, queries, dict.fromkeys([*strata, *known]))
    chosen = list(dict.fromkeys(strata))
    others = {
        name: group_codes({name: columns[name]}, len(is_gold))
        for name in columns
        if name not in chosen
    }
    while True:
        codes = group_codes({name: columns[name] for name in chosen}, len(is_gold))
        chance = (np.bincount(codes, is_gold) / np.bincount(codes))[codes]
        evenness = {name: _evenness(is_gold, chance, groups) for name, groups in others.items()}
        uneven = min(evenness, key=evenness.__getitem__, default=None)
        if uneven is None or evenness[uneven] >= CHANCE:
            break
        chosen.append(uneven)
        del others[uneven]

    unsampled = int(np.count_nonzero(chance == 0))
    checks = [
        Check(
            name="gold in every stratum",
            observed=unsampled,
            high=0,
            message=f"{unsampled:,} queries are in a stratum "
            f"({', '.join(chosen)}) without gold labels.",
            remedy=_REMEDY,
        )
    ] * bool(chosen)
    for name, groups in traits.items():
        p_value = _evenness(is_gold, chance, groups)
        checks.append(
            Check(
                name=f"gold is random by {name}",
                observed=p_value,
                low=CHANCE,
                message=f"A random sample is as uneven by {name} as the gold one "
                f"with probability {p_value:.2g} (limit {CHANCE:g}).",
                remedy=_REMEDY,
            )
        )
    return GoldDesign(ratio(is_gold, chance, otherwise=0), tuple(chosen), tuple(checks))


def _evenness(is_gold: Mask, chance: Floats, groups: Indices) -> float:
    """Return the Bonferroni p-value of the group whose gold count is most surprising."""
    sizes, found = np.bincount(groups), np.bincount(groups, is_gold)
    rate = ratio(np.bincount(groups, chance), sizes, otherwise=0).clip(max=1)
    tails = np.minimum(bdtr(found, sizes, rate), bdtrc(found - 1, sizes, rate))
    return min(1.0, 2 * len(sizes) * float(tails.min()))
