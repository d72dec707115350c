"""Evidence in, verdict out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import pyarrow as pa

from ranklens_pipeline.checks import blocking_failures
from ranklens_pipeline.config.gate import GateSettings, as_settings
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.gate import wording
from ranklens_pipeline.gate.advice import advice, reasons
from ranklens_pipeline.gate.rule import Ruling, look_level
from ranklens_pipeline.gate.scenarios import Look
from ranklens_pipeline.gate.unjudged import second_opinion
from ranklens_pipeline.gate.verdict import Verdict
from ranklens_pipeline.results import Result

if TYPE_CHECKING:
    from ranklens_pipeline.offpolicy.evidence import RewardEvidence
    from ranklens_pipeline.stats import Comparison
    from ranklens_pipeline.stats.sources import Sources

SCHEMA = pa.schema(
    {
        "metric": pa.string(),
        "segment": pa.string(),
        "n_queries": pa.int64(),
        "delta": pa.float64(),
        "lower_bound": pa.float64(),
        "margin": pa.float64(),
        "p_harm": pa.float64(),
        "status": pa.string(),
        "basis": pa.string(),
    }
)


@dataclass(frozen=True)
class Worst:
    metric: str
    segment: str


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Decision(Result):
    """A verdict with its reasons, and a row per guard and segment, the most alarming first."""

    verdict: Verdict
    reasons: tuple[str, ...]
    next_steps: tuple[str, ...] = ()
    look: int = 1
    level: float
    """This look's chance of each kind of error."""
    worst: Worst | None = None
    """What blocked, or came closest."""
    queries_needed: int | None = None
    """The labelled queries, in all, that would probably settle an `inconclusive`."""
    needs_labels: bool = False
    """Whether judging more documents of the present queries could settle it."""

    shown: ClassVar = tuple(SCHEMA.names[:-1])

    def __post_init__(self) -> None:
        # The store hands a verdict back as text.
        object.__setattr__(self, "verdict", Verdict(self.verdict))

    def _footnotes(self) -> list[str]:
        return [f"Verdict: {self.verdict}.", *self.reasons, *self.next_steps, *super()._footnotes()]


def decide(
    comparison: Comparison | None = None,
    *,
    rewards: RewardEvidence | None = None,
    imputed: Comparison | Literal["auto"] | None = "auto",
    settings: GateSettings | Mapping[str, Any] | None = None,
    look: int = 1,
    problems: Iterable[str] = (),
) -> Decision:
    """Decide whether the candidate may ship.

    `look` counts the decisions on this pair of rankers whose evidence differed. Any of `problems`
    makes it invalid. Unjudged grades are redrawn from the comparison's runs, unless `imputed` is
    what `impute_unjudged` has already returned for them.
    """
    if look < 1:
        raise UsageError(f"Looks are counted from 1, so {look} is not one.")
    settings = as_settings(settings)
    checks = comparison.checks if comparison else ()
    if failures := (*problems, *map(str, blocking_failures(checks))):
        return Decision(
            table=SCHEMA.empty_table(),
            verdict=Verdict.INVALID,
            reasons=failures,
            next_steps=(wording.REPAIR,),
            look=look,
            level=look_level(settings.alpha, look),
        )
    if comparison and comparison.sources:
        _require_same_terms(comparison.sources, settings)
    if isinstance(imputed, str):
        imputed = second_opinion(comparison, settings) if comparison else None
    seen = Look(
        settings=settings, number=look, comparison=comparison, imputed=imputed, rewards=rewards
    )
    advised = advice(seen)
    return Decision(
        table=_table(seen.rulings),
        verdict=seen.verdict,
        reasons=reasons(seen),
        next_steps=advised.steps,
        look=look,
        level=seen.level,
        worst=Worst(*seen.rulings[0].reading.place),
        queries_needed=advised.queries_needed,
        needs_labels=advised.needs_labels,
    )


def _require_same_terms(sources: Sources, settings: GateSettings) -> None:
    """The gate compares as its settings say. In a notebook, the comparison comes first."""
    made = {tuple(sorted(set(cut))) for cut in sources.by}
    cuts = [list(cut) for cut in settings.cuts if cut not in made]
    strata = list(settings.gold_strata) if sources.gold else []
    lacking = {
        f"{cuts} added to `by`": bool(cuts),
        f"strata={strata}": not set(strata) <= set(sources.strata),
        "baseline_complete=True": settings.baseline_complete and not sources.baseline_complete,
    }
    if needed := [keyword for keyword, is_lacking in lacking.items() if is_lacking]:
        raise UsageError(f"These settings need a comparison made with {' and '.join(needed)}.")


def _table(rulings: Sequence[Ruling]) -> pa.Table:
    readings, columns = [ruling.reading for ruling in rulings], []
    for field in SCHEMA:
        rows = rulings if field.name in ("p_harm", "status") else readings
        values = [getattr(row, field.name) for row in rows]
        columns.append(pa.array(values, field.type, from_pandas=True))
    return pa.table(columns, schema=SCHEMA)
