"""The table that says how two rankers differ, overall and by segment."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.inputs.arrays import Floats, from_numpy, nullable, ratio, strings, table_of
from ranklens_pipeline.results import Result
from ranklens_pipeline.stats.bootstrap import percentile_interval
from ranklens_pipeline.stats.corrections import CORRECTIONS
from ranklens_pipeline.stats.means import Sample, total_mean
from ranklens_pipeline.stats.paired import MIN_SEGMENT, Paired
from ranklens_pipeline.stats.permutation import sign_flip_test
from ranklens_pipeline.stats.power import detectable_effect, queries_to_detect
from ranklens_pipeline.stats.sources import Sources

TESTS = ("permutation", "t", "padded_t")
INTERVALS = ("padded_t", "t", "bootstrap")
RESAMPLES = (100, 100_000)

Columns = dict[str, Any]
"""Arrays that broadcast to (segments, metrics)."""


@dataclass(frozen=True, kw_only=True)
class Method:
    """How a comparison is computed. `effect` is the change that `queries_needed` plans for."""

    test: str = "permutation"
    interval: str = "padded_t"
    correction: str = "bh"
    confidence: float = 0.95
    effect: float = 0.01
    resamples: int = 10_000
    seed: int = 0

    def __post_init__(self) -> None:
        choices = {"test": TESTS, "interval": INTERVALS, "correction": tuple(CORRECTIONS)}
        for name, known in choices.items():
            if (given := getattr(self, name)) not in known:
                raise UsageError(f"{name} is one of {', '.join(known)}, not {given!r}.")
        if not 0.5 <= self.confidence < 1:
            raise UsageError(f"confidence is a share such as 0.95, not {self.confidence}.")
        if not RESAMPLES[0] <= self.resamples <= RESAMPLES[1]:
            raise UsageError(f"resamples must lie between {RESAMPLES[0]} and {RESAMPLES[1]:,}.")
        if not self.effect > 0:
            raise UsageError(f"effect is a change above 0, such as 0.01, not {self.effect}.")
        if self.seed < 0:
            raise UsageError(f"seed cannot be negative, as {self.seed} is.")

    @property
    def level(self) -> float:
        """The chance of a miss on each side of an interval."""
        return (1 - self.confidence) / 2


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result):
    """A row per metric and segment. `delta` is the candidate's mean minus the baseline's."""

    paired: Paired
    quality_metrics: tuple[str, ...]
    """The metrics that measure a ranking rather than its labels."""
    baseline_name: str = "baseline"
    candidate_name: str = "candidate"
    method: dict[str, Any] = field(default_factory=lambda: asdict(Method()))
    sources: Sources | None = None
    """Kept by `compare` for `decide`. A comparison that was stored or pickled has none."""

    shown: ClassVar = (
        *("metric", "segment", "n_queries", "baseline", "candidate", "delta"),
        *("ci_low", "ci_high", "q_value", "weighted_delta"),
    )

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.paired.metrics

    @property
    def per_query(self) -> pa.Table:
        """A row per metric and query. The contributions sum to the overall `delta`."""
        overall = self.paired.only(0)
        columns = {
            "baseline": overall.scores.baseline[overall.members],
            "candidate": overall.scores.candidate[overall.members],
            "delta": overall.differences(overall.scores),
            "contribution": _query_contributions(self.paired, weighted=False),
        }
        if overall.traffic is not None:
            columns["weighted_contribution"] = _query_contributions(self.paired, weighted=True)
        return _long_table(self.metrics, "query_id", overall.query_ids, columns)


def comparison_table(paired: Paired, method: Method, coverage: Columns) -> pa.Table:
    """Return a comparison's rows: each metric in turn, overall and then by segment."""
    differences = paired.differences(paired.scores)
    columns: Columns = {"n_queries": paired.sizes[:, None]}
    columns |= _inference(paired, method, weighted=False)
    columns |= {
        "wins": paired.groups.sum(differences > 0).astype(np.int64),
        "ties": paired.groups.sum(differences == 0).astype(np.int64),
        "losses": paired.groups.sum(differences < 0).astype(np.int64),
        **coverage,
    }
    if paired.traffic is not None:
        weighted = _inference(paired, method, weighted=True)
        del weighted["queries_needed"]
        columns |= {f"weighted_{name}": values for name, values in weighted.items()}
    columns |= _gold_columns(paired)
    table = _long_table(paired.metrics, "segment", strings(paired.segments), columns)
    needed = table.schema.get_field_index("queries_needed")
    return table.set_column(needed, "queries_needed", table[needed].cast(pa.int64()))


def _inference(paired: Paired, method: Method, *, weighted: bool) -> Columns:
    groups, samples = paired.groups, paired.samples(weighted=weighted)
    plain = total_mean(samples, groups)
    by_name = {"t": plain, "padded_t": plain.padded(paired.spans)}
    resampling = {"resamples": method.resamples, "seed": method.seed}

    if method.interval == "bootstrap":
        low, high = percentile_interval(samples[0], groups, level=method.level, **resampling)
    else:
        estimate = by_name[method.interval]
        low, high = estimate.lower(method.level), estimate.upper(method.level)
    if method.interval == "padded_t":
        # A tiny segment's interval would otherwise reach past what the metric can do.
        reach = np.maximum(paired.spans, np.abs(plain.value))
        low, high = np.maximum(low, -reach), np.minimum(high, reach)

    if method.test == "permutation":
        terms = samples[0].shares * samples[0].values
        min_size = min(MIN_SEGMENT, int(paired.sizes[0]))
        p_values = sign_flip_test(terms, groups, min_size=min_size, **resampling)
    else:
        p_values = by_name[method.test].p_change
    p_values[1:][paired.n_tested()[1:] < MIN_SEGMENT] = np.nan
    p_values[np.isnan(plain.value)] = np.nan
    correct = CORRECTIONS[method.correction]

    baseline = paired.baseline(weighted=weighted)
    # With no spread at all, the formulas would promise to detect anything with no queries.
    varies = plain.std_error > 1e-12 * paired.spans
    needed = queries_to_detect(method.effect, plain.deviation, method.level)
    return {
        "baseline": baseline,
        "candidate": baseline + plain.value,
        "delta": plain.value,
        "ci_low": low,
        "ci_high": high,
        "p_value": p_values,
        "q_value": np.concatenate([correct(p_values[:1]), correct(p_values[1:])]),
        "mde": np.where(varies, detectable_effect(plain.std_error, method.level), np.nan),
        "queries_needed": np.where(varies & (needed < 2**53), needed, np.nan),
        "contribution": _segment_contributions(paired, weighted=weighted),
    }


def _gold_columns(paired: Paired) -> Columns:
    correction = paired.correction()
    if correction is None or paired.gold is None:
        return {}
    n_gold = paired.n_tested()[:, None]
    alone = total_mean(
        [Sample(paired.differences(paired.gold), correction.gold_shares)], paired.groups
    )
    gain = ratio(alone.std_error**2, paired.delta().std_error ** 2)
    return {
        "n_gold": n_gold,
        "cheap_delta": paired.without_gold().delta().value,
        "trust": correction.trust,
        "gold_saved": np.where(n_gold >= MIN_SEGMENT, n_gold * (gain - 1), np.nan),
    }


def _query_contributions(paired: Paired, *, weighted: bool) -> Floats:
    samples = paired.only(0).samples(weighted=weighted)
    return np.sum([sample.shares * sample.values for sample in samples], axis=0)  # type: ignore[no-any-return]


def _segment_contributions(paired: Paired, *, weighted: bool) -> Floats:
    """Split the overall difference among the segments of each cut."""
    queries = paired.query_of[paired.members]
    parts = _query_contributions(paired, weighted=weighted)[queries]
    n_queries = len(paired.query_ids)
    if len(paired.query_of) > n_queries:
        # A query in several segments is split evenly, plus what each did above the others.
        _, cuts = np.unique(
            [str(sorted(json.loads(key))) for key in paired.segments], return_inverse=True
        )
        slots = paired.groups.spread(cuts) * n_queries + queries
        pieces = np.bincount(slots)[slots, None]
        own = paired.differences(paired.scores) * paired.only(0).shares(weighted=weighted)[queries]
        totals = np.column_stack([np.bincount(slots, column)[slots] for column in own.T])
        parts = (parts + own - totals / pieces) / pieces
    return paired.groups.sum(parts)


def _long_table(metrics: tuple[str, ...], key: str, keys: pa.Array, columns: Columns) -> pa.Table:
    def column(array: NDArray[Any]) -> pa.Array:
        flat = np.broadcast_to(array, (len(keys), len(metrics))).T.ravel()
        return nullable(flat) if flat.dtype == np.float64 else from_numpy(flat)

    return table_of(
        {
            "metric": strings(metrics).take(
                from_numpy(np.repeat(np.arange(len(metrics)), len(keys)))
            ),
            key: pa.concat_arrays([keys] * len(metrics)),
            **{name: column(array) for name, array in columns.items()},
        }
    )
