"""Estimates from a log that recorded the probability of each document at its position."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs
from ranklens_pipeline.checks import enforce
from ranklens_pipeline.config.offpolicy import Limits
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask, ratio
from ranklens_pipeline.inputs.grouping import (
    ABSENT,
    first_rows,
    key_codes,
    matching_rows,
    sorted_codes,
    value_codes,
)
from ranklens_pipeline.offpolicy.estimates import Estimates, clips_to_try, is_supported, with_nulls
from ranklens_pipeline.offpolicy.ids import encode, encode_keys, encode_rows, sum_by
from ranklens_pipeline.offpolicy.sources import check_roles
from ranklens_pipeline.offpolicy.study import BASELINE, CANDIDATE
from ranklens_pipeline.offpolicy.tallies import Measured
from ranklens_pipeline.offpolicy.weights import RowWeights, checked_clip, weight_checks
from ranklens_pipeline.segments import MISSING, OVERALL, Cuts, as_cuts, segment_key

UNIFORM = "uniform"
USUAL_NAMES = {
    "impression": ("impression_id",),
    "query": ("query_id",),
    "doc": ("doc_id", "item_id"),
    "position": ("position",),
    "reward": ("reward", "click"),
    "probability": ("probability", "propensity_score"),
}
ROUNDING = 0.01
"""How far the written probabilities of a position may sum away from 1."""


def estimate_logged(
    log: Any,
    policy: Any,
    *,
    baseline: Any = None,
    clip: float | None = None,
    by: Cuts = None,
    limits: Limits | None = None,
    allow_degenerate: bool = False,
    **columns: str,
) -> Estimates:
    """Estimate a policy's mean reward per shown document, by IPS and SNIPS.

    Args:
        log: rows of doc_id, position, reward and the logging policy's `probability`. With an
            impression_id, the rows of an impression count as one draw.
        policy, baseline: `"uniform"` over the logged documents, or a table of doc_id, position,
            probability and optionally query_id.
        columns: the log's names for `impression`, `query`, `doc`, `position`, `reward` and
            `probability`.
    """
    check_roles(columns, USUAL_NAMES)
    cap, limits, rows = checked_clip(clip), limits or Limits(), _Table.read(log, "the log", columns)
    slots, reward, logged = rows.slots(), rows.numbers("reward"), rows.numbers("probability")
    rows.require("probability", (logged > 0) & (logged <= 1), "above 0 and at most 1")
    impression = encode(rows.ids("impression"))[0] if rows.has("impression") else None
    policies = {CANDIDATE: policy} if baseline is None else {CANDIDATE: policy, BASELINE: baseline}
    targets = {role: _Target.of(given, slots, role) for role, given in policies.items()}
    weights = {role: target.chance / logged for role, target in targets.items()}
    draws = np.arange(len(reward)) if impression is None else impression
    sample = _Sample(reward, draws, weights, targets, limits)

    tables = [sample.rows([OVERALL], np.zeros_like(draws), cap)]
    for cut in as_cuts(by):
        code, values = encode_rows(pa.table({name: rows.segment(name) for name in cut}))
        tables.append(sample.rows([segment_key(row) for row in values.to_pylist()], code, cap))
    described = {role: RowWeights(own, np.ones(len(own))) for role, own in weights.items()}
    checks = weight_checks({f"the {r}": own.clipped(cap) for r, own in described.items()}, limits)
    if not allow_degenerate:
        enforce(checks)
    table = pa.concat_tables(tables)
    notes = ["Reward per shown document, from logged probabilities."]
    if n_withheld := table["value" if baseline is None else "delta"].null_count:
        notes.append(
            f"{n_withheld:,} of {table.num_rows:,} rows are not estimable: the log holds under "
            f"{limits.min_support:.0%} of what a policy shows there."
        )
    return Estimates(
        table=table,
        counts={"rows": len(reward), "propensity": "logged"},
        notes=tuple(notes),
        checks=checks,
        weights=described[CANDIDATE].histogram("ips"),
        sensitivity=sample.sensitivity(),
    )


@dataclass(frozen=True)
class _Table:
    """A log or a policy, whose columns are found by their role."""

    table: pa.Table
    name: str
    renames: Mapping[str, str]

    @classmethod
    def read(cls, source: Any, name: str, renames: Mapping[str, str]) -> "_Table":
        table = inputs.read_table(source, expected=[renames.get("position", "position")])
        if not table.num_rows:
            raise DataError(f"There are no rows in {name}.")
        return cls(table, name, renames)

    def has(self, role: str) -> bool:
        usual = inputs.find_column(self.table.column_names, *USUAL_NAMES[role])
        return role in self.renames or usual is not None

    def ids(self, role: str) -> pa.Array:
        ids = inputs.as_ids(self.table[self._column(role)], where=self._where(role))
        self.require(role, np.asarray(ids.is_valid()), "an id")
        return ids

    def numbers(self, role: str) -> Floats:
        values = inputs.as_numbers(self.table[self._column(role)], where=self._where(role))
        self.require(role, np.isfinite(values), "a number")
        return values

    def segment(self, name: str) -> pa.Array:
        column = inputs.require_column(self.table.column_names, name, where=self.name)
        return inputs.as_ids(self.table[column], where=self.name).fill_null(MISSING)

    def slots(self) -> pa.Table:
        """Return what was shown where: query_id if there is one, position and doc_id."""
        query = {"query_id": self.ids("query")} if self.has("query") else {}
        return pa.table({**query, "position": self.numbers("position"), "doc_id": self.ids("doc")})

    def require(self, role: str, valid: Mask, rule: str) -> None:
        if not valid.all():
            row = int(np.argmin(valid))
            cell = self.table[self._column(role)][row].as_py()
            raise DataError(f"{self._where(role)}, row {row + 1}: {cell!r} must be {rule}.")

    def _column(self, role: str) -> str:
        names = (self.renames[role],) if role in self.renames else USUAL_NAMES[role]
        return inputs.require_column(self.table.column_names, *names, where=self.name)

    def _where(self, role: str) -> str:
        return f"Column {self._column(role)!r} of {self.name}"


@dataclass(frozen=True)
class _Target:
    """A policy laid over the rows of a log."""

    chance: Floats
    place: Indices
    """The position, and the query if the policy has one, over which the chances sum to 1."""
    slot: Indices
    """The place and the document."""

    @classmethod
    def of(cls, policy: Any, slots: pa.Table, role: str) -> "_Target":
        if isinstance(policy, str) and policy == UNIFORM:
            offered = slots.drop_columns("position")
            doc = key_codes(offered)
            query = (
                value_codes(slots["query_id"]) if offered.num_columns > 1 else np.zeros_like(doc)
            )
            chance = 1 / np.bincount(query[first_rows(doc)])[query]
        else:
            stated, probability = _stated(_Table.read(policy, f"the {role} policy", {}))
            if stated.num_columns > slots.num_columns:
                raise DataError(
                    f"The {role} policy varies by query_id, which the log does not have."
                )
            slots = slots.select(stated.column_names)
            row = matching_rows(slots, stated, stated.column_names)
            chance = np.where(row == ABSENT, 0.0, probability[row])
        return cls(chance, key_codes(slots.drop_columns("doc_id")), key_codes(slots))

    def support(self, segment: Indices) -> Floats:
        """Return the share of the policy's chances on what each segment's own rows showed."""
        stride = len(segment)
        place, _ = encode_keys(segment * stride + self.place)
        slot, _ = encode_keys(segment * stride + self.slot)
        # Each distinct slot counts once, shared out over its rows.
        covered = sum_by(place, self.chance / np.bincount(slot)[slot])
        return ratio(sum_by(segment, covered[place]), np.bincount(segment))


def _stated(policy: _Table) -> tuple[pa.Table, Floats]:
    slots, probability = policy.slots(), policy.numbers("probability")
    policy.require("probability", (probability >= 0) & (probability <= 1), "between 0 and 1")
    is_first = matching_rows(slots, slots, slots.column_names) == np.arange(slots.num_rows)
    policy.require("doc", is_first, "listed once for its position")
    place, _ = encode_rows(slots.drop_columns("doc_id"))
    sums_to_one = np.abs(sum_by(place, probability)[place] - 1) <= ROUNDING
    policy.require("position", sums_to_one, "a position whose probabilities sum to 1")
    return slots, probability


@dataclass(frozen=True)
class _Sample:
    reward: Floats
    draw: Indices
    weights: Mapping[str, Floats]
    targets: Mapping[str, _Target]
    limits: Limits

    def rows(self, keys: list[str], segment: Indices, clip: float) -> pa.Table:
        """Both estimators are ratios of sums, with errors by the delta method."""
        draw, first = sorted_codes(self.draw * len(keys) + segment)
        n_draws = np.bincount(segment[first])
        support = {role: target.support(segment) for role, target in self.targets.items()}

        def measured(value: Floats, influence: Floats, *roles: str) -> Measured:
            estimable = is_supported(np.min([support[role] for role in roles], axis=0), self.limits)
            weight = np.max([self.weights[role] for role in roles], axis=0)
            has_spread = sum_by(segment, weight * self.reward != 0) > 0
            squares = sum_by(segment[first], sum_by(draw, influence) ** 2)
            std_error = np.sqrt(squares * ratio(n_draws, n_draws - 1))
            return Measured(value, std_error).where(estimable, has_spread)

        raw = RowWeights(self.weights[CANDIDATE], np.ones(len(draw)))
        tables = []
        for name in ("ips", "snips"):
            fits = {role: self._fit(name, role, segment, clip) for role in self.weights}
            columns: dict[str, Any] = {"estimator": [name] * len(keys), "segment": keys}
            value = measured(*fits[CANDIDATE], CANDIDATE)
            columns |= {"n_impressions": n_draws, **value.columns("value", "")}
            if BASELINE in fits:
                difference, influence = map(np.subtract, fits[CANDIDATE], fits[BASELINE])
                columns["baseline"] = measured(*fits[BASELINE], BASELINE).value
                columns |= measured(difference, influence, *fits).columns("delta", "delta_")
            columns["ess"] = raw.clipped(clip).ess_by(segment, len(keys))
            columns["support"] = support[CANDIDATE]
            columns["n_clipped"] = sum_by(segment, raw.weight > clip).astype(int)
            tables.append(with_nulls(columns))
        return pa.concat_tables(tables)

    def sensitivity(self) -> pa.Table:
        tables = []
        for setting, clip in clips_to_try(self.weights[CANDIDATE].max()).items():
            rows = self.rows([OVERALL], np.zeros_like(self.draw), clip)
            kept = {
                n: rows[n] for n in ("estimator", "value", "delta", "ess") if n in rows.column_names
            }
            tables.append(pa.table({"varied": ["clip"] * 2, "setting": [setting] * 2, **kept}))
        return pa.concat_tables(tables)

    def _fit(self, name: str, role: str, segment: Indices, clip: float) -> tuple[Floats, Floats]:
        """Return each segment's value, and each row's part in its error."""
        weight = np.minimum(self.weights[role], clip)
        base = weight if name == "snips" else np.ones(len(weight))
        size = sum_by(segment, base)
        value = ratio(sum_by(segment, weight * self.reward), size)
        return value, ratio(weight * self.reward - value[segment] * base, size[segment])
