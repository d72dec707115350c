"""Whatever a caller hands in, as the tables that the estimators read."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pyarrow.compute as pc

from ranklens_pipeline import events, inputs

if TYPE_CHECKING:
    from ranklens_pipeline.inputs.features import Features


def statistics(
    log: Any, segments: Iterable[str] = (), *, cascade: bool = False, **columns: str
) -> "events.ClickStatistics":
    """Aggregate a log by those of `segments` that it has. The rest may be in the queries table."""
    if isinstance(log, events.ClickStatistics):
        return log
    wanted = list(dict.fromkeys(segments))
    logged = {name.casefold() for name in events.log_columns(log)} if wanted else set()
    present = [name for name in wanted if name.casefold() in logged]
    return events.click_statistics(log, segments=present, cascade=cascade, **columns)


def deepest_position(statistics: "events.ClickStatistics") -> int:
    return int(pc.max(statistics.table["position"]).as_py() or 1)


def queries(source: Any) -> "inputs.Queries | None":
    return None if source is None else inputs.queries(source)


def features(source: Any, **columns: Any) -> "Features | None":
    if source is None:
        return None
    from ranklens_pipeline.inputs.features import features as read_features

    return read_features(source, **columns)
