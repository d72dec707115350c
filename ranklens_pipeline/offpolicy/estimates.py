"""A ranker's reward and its difference from a baseline, with what to know before trusting them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline.checks import Check
from ranklens_pipeline.config.offpolicy import Limits
from ranklens_pipeline.inputs.arrays import Floats, Mask
from ranklens_pipeline.offpolicy.bounds import evidence_rows
from ranklens_pipeline.offpolicy.click_models import clearly_better
from ranklens_pipeline.offpolicy.clicks import Segments
from ranklens_pipeline.offpolicy.estimators import MODEL_FREE, DoublyRobust, Estimator, Weights
from ranklens_pipeline.offpolicy.evidence import RewardEvidence
from ranklens_pipeline.offpolicy.exposure import Exposure
from ranklens_pipeline.offpolicy.ids import sum_by
from ranklens_pipeline.offpolicy.propensity import Propensity
from ranklens_pipeline.offpolicy.reward_model import RewardModel
from ranklens_pipeline.offpolicy.study import BASELINE, CANDIDATE, Study
from ranklens_pipeline.offpolicy.weights import HISTOGRAM_SCHEMA, RowWeights, weight_checks
from ranklens_pipeline.results import Result

if TYPE_CHECKING:
    from ranklens_pipeline.inputs import Queries
    from ranklens_pipeline.inputs.features import Features

NO_EVIDENCE = RewardEvidence(
    refusal="A verdict needs `estimate` with a baseline, and with `sensitivity` left on."
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Estimates(Result):
    """A row per segment and estimator. A value that is not estimable is null."""

    propensity: Propensity | None = None
    weights: pa.Table = field(default_factory=HISTOGRAM_SCHEMA.empty_table)
    """The candidate's unclipped weights in bins: estimator, low, high, n_rows, weight_share."""
    sensitivity: pa.Table = field(default_factory=lambda: pa.table({}))
    """Overall rows under other clips and curves: varied, setting, estimator, value, delta, ess."""
    evidence: RewardEvidence = NO_EVIDENCE
    """What `decide(rewards=...)` takes. It is never None, which would drop the reward guard."""

    shown = (
        *("estimator", "segment", "value", "ci_low", "ci_high"),
        *("delta", "delta_ci_low", "delta_ci_high", "ess", "support"),
    )


@dataclass(frozen=True, kw_only=True)
class Options:
    estimators: Sequence[str]
    clip: float
    limits: Limits
    queries: "Queries | None"
    features: "Features | None"
    seed: int
    sensitivity: bool = True


@dataclass(frozen=True)
class Estimation:
    """Every estimator on one study, under one propensity."""

    study: Study
    propensity: Propensity
    options: Options

    @cached_property
    def exposure(self) -> Exposure:
        return self._under(self.propensity)

    def rows(self) -> pa.Table:
        parts = []
        for segments in self.study.cuts:
            support = self._support(segments)
            tables = [self._rows(name, segments, support) for name in self.options.estimators]
            by_segment = np.arange(len(tables) * len(segments.keys)).reshape(len(tables), -1).T
            parts.append(pa.concat_tables(tables).take(by_segment.ravel()))
        return pa.concat_tables(parts)

    def evidence(self) -> pa.Table:
        """Return the gate's rows under every assumption that the log leaves open."""
        open_to, clip = self.propensity.at_ends(), self.options.clip
        if not open_to:
            return evidence_rows(self.study, self.exposure, self.propensity.source, clip)
        if clearly_better(self.propensity.click_models) == "cascade":
            open_to["the cascade model"] = Propensity.cascade()
        return pa.concat_tables(
            evidence_rows(self.study, self._under(assumed), name, clip)
            for name, assumed in open_to.items()
        )

    def checks(self) -> tuple[Check, ...]:
        clipped = {
            f"{name} for the {role}": weights.clipped(self.options.clip)
            for (name, role), weights in self._overall_weights.items()
        }
        limits = self.options.limits
        return (*self.exposure.checks(limits), *weight_checks(clipped, limits))

    def histogram(self) -> pa.Table:
        return pa.concat_tables(
            self._overall_weights[name, CANDIDATE].histogram(name)
            for name in self.options.estimators
        )

    def sensitivity(self) -> pa.Table:
        """Return the overall rows with tighter clips, and at each end of the curve's range."""
        estimable = self._estimable(self._support(self._overall))
        rows = []
        for varied, setting, seen, clip in self._variants():
            for name in self.options.estimators:
                estimator = self._estimator(name, seen, self._overall, clip)
                weights = self._weigh(estimator)
                value = {
                    role: estimator.value(own)[0] if estimable[role][0] else np.nan
                    for role, own in weights.items()
                }
                delta = {"delta": value[CANDIDATE] - value[BASELINE]} if BASELINE in value else {}
                ess = seen.row_weights(weights[CANDIDATE].of_rewarded).clipped(clip).ess
                labels = {"varied": varied, "setting": setting, "estimator": name}
                rows.append({**labels, "value": value[CANDIDATE], **delta, "ess": ess})
        return with_nulls({column: [row[column] for row in rows] for column in rows[0]})

    def _under(self, propensity: Propensity) -> Exposure:
        return Exposure.of(self.study.clicks, propensity, self.options.queries)

    def _variants(self) -> Iterator[tuple[str, str, Exposure, float]]:
        """Yield them one by one, since an exposure is about as large as the log's aggregates."""
        heaviest = max(weights.weight.max(initial=0) for weights in self._overall_weights.values())
        for name, clip in clips_to_try(heaviest).items():
            yield "clip", name, self.exposure, clip
        for name, end in self.propensity.at_ends().items():
            yield "propensity", name, self._under(end), self.options.clip

    @property
    def _overall(self) -> Segments:
        return self.study.cuts[0]

    @cached_property
    def _model(self) -> RewardModel:
        return RewardModel.of(self.exposure, self.options.features, self.options.seed)

    @cached_property
    def _overall_weights(self) -> dict[tuple[str, str], RowWeights]:
        return {
            (name, role): self.exposure.row_weights(weights.of_rewarded)
            for name in self.options.estimators
            for role, weights in self._weigh(
                self._estimator(name, self.exposure, self._overall, np.inf)
            ).items()
        }

    def _estimator(self, name: str, seen: Exposure, segments: Segments, clip: float) -> Estimator:
        if name == "dr":
            return DoublyRobust(seen, segments, clip, self._model)
        return MODEL_FREE[name](seen, segments, clip)

    def _weigh(self, estimator: Estimator) -> dict[str, Weights]:
        return {role: estimator.weigh(own) for role, own in self.study.discounts.items()}

    def _support(self, segments: Segments) -> dict[str, Floats]:
        return {
            role: self.study.support(role, self.exposure, segments) for role in self.study.discounts
        }

    def _estimable(self, support: Mapping[str, Floats]) -> dict[str, Mask]:
        return {role: is_supported(share, self.options.limits) for role, share in support.items()}

    def _rows(self, name: str, segments: Segments, support: Mapping[str, Floats]) -> pa.Table:
        exposure, clip, size = self.exposure, self.options.clip, len(segments.keys)
        estimator = self._estimator(name, exposure, segments, clip)
        weights = self._weigh(estimator)
        estimable = self._estimable(support)
        rows = exposure.row_weights(weights[CANDIDATE].of_rewarded)
        segment = segments.of_context[exposure.rewarded_context]
        ess = rows.clipped(clip).ess_by(segment, size)
        value = estimator.measure(weights[CANDIDATE]).where(estimable[CANDIDATE], ess > 0)
        columns: dict[str, Any] = {"estimator": [name] * size, "segment": segments.keys}
        columns |= self.study.sizes(segments)
        columns |= value.columns("value", "")
        if BASELINE in weights:
            difference = estimator.measure(weights[CANDIDATE] - weights[BASELINE])
            delta = difference.where(estimable[CANDIDATE] & estimable[BASELINE], ess > 0)
            baseline = estimator.value(weights[BASELINE])
            columns["baseline"] = np.where(estimable[BASELINE], baseline, np.nan)
            columns |= delta.columns("delta", "delta_")
            columns["baseline_support"] = support[BASELINE]
        n_clipped = sum_by(segment, rows.n_rows * (rows.weight > clip), size)[:size].astype(int)
        return with_nulls(
            columns | {"ess": ess, "support": support[CANDIDATE], "n_clipped": n_clipped}
        )


def is_supported(support: Floats, limits: Limits) -> Mask:
    # Summing shares may leave a support of exactly the limit a rounding error below it.
    return support >= limits.min_support - 1e-12


def clips_to_try(heaviest: float) -> dict[str, float]:
    """Return no clip, then the four round ones next below the heaviest weight, by name."""
    ladder = np.outer(10.0 ** np.arange(9), [1, 3]).ravel()
    return {"none": np.inf} | {f"{clip:g}": clip for clip in ladder[ladder < heaviest][::-1][:4]}


def with_nulls(columns: Mapping[str, Any]) -> pa.Table:
    """Return a table in which NaN is null."""
    return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
