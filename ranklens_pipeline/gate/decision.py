"""Evidence in, verdict out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from ranklens_pipeline.checks import blocking_failures
from ranklens_pipeline.config.gate import GateSettings, as_settings
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.gate import wording
from ranklens_pipeline.gate.advice import advice, reasons
from ranklens_pipeline.gate.rule import Ruling
from ranklens_pipeline.gate.scenarios import Look
from ranklens_pipeline.gate.verdict import Verdict
from ranklens_pipeline.results import Result

if TYPE_CHECKING:
    from ranklens_pipeline.offpolicy.evidence import RewardEvidence
    from ranklens_pipeline.stats import Comparison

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
    imputed: Comparison | None = None,
    settings: GateSettings | Mapping[str, Any] | None = None,
    look: int = 1,
    problems: Iterable[str] = (),
) -> Decision:
    """Decide whether the candidate may ship.

    `imputed` is the comparison with unjudged grades redrawn (`impute_unjudged`). `look` counts the
    decisions on this pair of rankers whose evidence differed. Any of `problems` makes it invalid.
    """
    if look < 1:
        raise UsageError(f"Looks are counted from 1, so {look} is not one.")
    seen = Look(
        settings=as_settings(settings),
        number=look,
        comparison=comparison,
        imputed=imputed,
        rewards=rewards,
    )
    checks = comparison.checks if comparison else ()
    if failures := (*problems, *map(str, blocking_failures(checks))):
        return Decision(
            table=SCHEMA.empty_table(),
            verdict=Verdict.INVALID,
            reasons=failures,
            next_steps=(wording.REPAIR,),
            look=look,
            level=seen.level,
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


def _table(rulings: Sequence[Ruling]) -> pa.Table:
    readings, columns = [ruling.reading for ruling in rulings], []
    for field in SCHEMA:
        rows = rulings if field.name in ("p_harm", "status") else readings
        values = [getattr(row, field.name) for row in rows]
        columns.append(pa.array(values, field.type, from_pandas=True))
    return pa.table(columns, schema=SCHEMA)
