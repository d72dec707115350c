"""What a comparison was made from, so that a verdict can make it again under other grades."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs import Qrels, Queries, Run
from ranklens_pipeline.metrics import Metric, evaluate
from ranklens_pipeline.segments import Cut


@dataclass(frozen=True, kw_only=True, eq=False)
class Sources:
    """The arguments of `compare`, read."""

    rankers: tuple[tuple[Run, ...], ...]
    qrels: Qrels
    metrics: tuple[Metric, ...]
    by: tuple[Cut, ...]
    queries: Queries | None
    gold: Qrels | None
    strata: tuple[str, ...]
    baseline_complete: bool
    seed: int
    per_query: tuple[pa.Table, ...]
    """What each ranker scored when it was compared."""

    def require_unchanged(self) -> None:
        """A lazy run reads its files at each use, and they may have been written since."""
        for seeds, then in zip(self.rankers, self.per_query, strict=True):
            now = evaluate(seeds, self.qrels, self.metrics)
            if not now.per_query.equals(then.select(now.per_query.column_names)):
                raise DataError(f"{now.name} has changed since it was compared. Compare again.")

    def __reduce__(self) -> tuple[Any, ...]:
        """Open files and users' metrics cannot be pickled, so a saved comparison has None here."""
        return type(None), ()
