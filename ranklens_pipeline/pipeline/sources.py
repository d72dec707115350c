"""What each table is made from, besides other tables. A change to any of it makes it stale."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from ranklens_pipeline.pipeline.step import Sources
from ranklens_pipeline.storage.store import Address

if TYPE_CHECKING:
    from ranklens_pipeline.pipeline.core import Pipeline

    Finder = Callable[[Pipeline, str], Sources]


def settings(*keys: str) -> Finder:
    """Depend on keys of the configuration."""
    return lambda pipeline, _: Sources(settings=[repr(getattr(pipeline.config, k)) for k in keys])


def scoring(*keys: str) -> Finder:
    """Depend on the metrics too, and on the code of the user's own."""

    def find(pipeline: Pipeline, partition: str) -> Sources:
        code = [metric.source_file for metric in pipeline.metrics if metric.source_file]
        return replace(settings("metrics", *keys)(pipeline, partition), code=code)

    return find


def input_table(key: str, columns: str | None = None) -> Finder:
    """Depend on the files that a key names, and on how they are read."""

    def find(pipeline: Pipeline, _: str) -> Sources:
        config = pipeline.config
        files = pipeline.files.listed(getattr(config, key))
        return Sources(files, settings=[config.columns.of(columns or key), config.strict])

    return find


def ranker(pipeline: Pipeline, partition: str) -> Sources:
    config, found = pipeline.config, pipeline.files.ranker(partition)
    reading = [
        config.columns.of("run"),
        config.strict,
        config.explain.allow_pickle,
        config.explain.may_be_constant,
    ]
    cutting = [config.cuts, bool(config.qrels), config.events and config.events.segments]
    return Sources(
        [*found.files, *found.exported_from], settings=[found.is_model, reading, cutting]
    )


def impression_log(pipeline: Pipeline, day: str) -> Sources:
    config, inputs = pipeline.config, pipeline.day_inputs(day)
    assert config.events is not None
    # The files count by content, and the choice of days changes no day.
    elsewhere = {"shows", "feedback", "start", "end", "lookback"}
    join = [config.events.model_dump(exclude={*elsewhere, "log"}), bool(config.events.log)]
    return Sources(inputs.files, inputs.token, [join, config.event_columns, config.engine.name])


def regressions(pipeline: Pipeline, _: str) -> Sources:
    days = [address.fingerprint for address in monitored_days(pipeline)]
    return Sources(data=days, settings=repr(pipeline.config.monitoring))


def monitored_days(pipeline: Pipeline) -> list[Address]:
    """Return the versions of `online_metrics` that monitoring reads, which may have failed.

    Days before the gate's lookback count as they were last built: their events may be gone.
    """
    recent = [pipeline.address("online_metrics", day) for day in pipeline.days]
    stored = pipeline.store.current("online_metrics")
    older = [address for address in stored if recent and address.partition < recent[0].partition]
    return [*older, *recent][-pipeline.config.monitoring.days_read :]
