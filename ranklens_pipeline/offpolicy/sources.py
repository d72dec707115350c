"""Whatever a caller hands in, as the tables that the estimators read."""

from collections.abc import Collection, Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow.compute as pc

from ranklens_pipeline import events, inputs
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.inputs.runs import Read, list_columns
from ranklens_pipeline.segments import Cut

if TYPE_CHECKING:
    from ranklens_pipeline.inputs.features import Features


ROLES = ("impression", "query", "doc", "position", "reward")


def check_roles(columns: Iterable[str], roles: Collection[str]) -> None:
    """Keywords that rename columns would otherwise swallow a misspelt option."""
    if unknown := [name for name in columns if name not in roles]:
        raise UsageError(
            f"There is no option {unknown[0]!r}. The columns that can be renamed are "
            f"{', '.join(roles)}."
        )


def statistics(
    log: Any, segments: Iterable[str] = (), *, cascade: bool = False, **columns: str
) -> "events.ClickStatistics":
    """Aggregate a log by those of `segments` that it has. The rest may be in the queries table."""
    check_roles(columns, ROLES)
    if isinstance(log, events.ClickStatistics):
        return log
    wanted = list(dict.fromkeys(segments))
    logged = events.log_columns(log) if wanted else []
    present = [name for name in wanted if inputs.find_column(logged, name)]
    return events.click_statistics(log, segments=present, cascade=cascade, **columns)


def ranker(source: Any, cuts: Iterable[Cut], read: Read = inputs.ranker) -> tuple[inputs.Run, ...]:
    # Only the top of each list counts, so the rest need never be in memory.
    return read(source, segments=list_columns(source, chain(*cuts), read), lazy=True)


def deepest_position(statistics: "events.ClickStatistics") -> int:
    return int(pc.max(statistics.table["position"]).as_py() or 1)


def queries(source: Any) -> "inputs.Queries | None":
    return None if source is None else inputs.queries(source)


def features(source: Any, **columns: Any) -> "Features | None":
    if source is None:
        return None
    from ranklens_pipeline.inputs.features import features as read_features

    return read_features(source, **columns)
