"""What each table is made from, besides other tables. A change to any of it makes it stale."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ranklens_pipeline.pipeline.metrics import explained_metrics, metric_version
from ranklens_pipeline.pipeline.step import Sources
from ranklens_pipeline.storage.store import WHOLE, Entry

if TYPE_CHECKING:
    from ranklens_pipeline.pipeline.core import Pipeline

    Finder = Callable[[Pipeline, str], Sources]


def settings(*keys: str) -> Finder:
    """Depend on keys of the configuration."""
    return lambda pipeline, _: Sources(settings=[repr(getattr(pipeline.config, k)) for k in keys])


def scoring(*keys: str) -> Finder:
    """Depend on the metrics too, and on the code of the user's own."""

    def find(pipeline: Pipeline, partition: str) -> Sources:
        given = settings("metrics", *keys)(pipeline, partition).settings
        return Sources(settings=[given, *map(metric_version, pipeline.metrics)])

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
    cutting = [
        config.cuts,
        bool(config.qrels),
        config.events and [config.events.segments, config.event_columns],
    ]
    return Sources(
        [*found.files, *found.exported_from], settings=[found.is_model, reading, cutting]
    )


def explanations(pipeline: Pipeline, candidate: str) -> Sources:
    """The models are loaded a second time, so they must still be those that made the runs."""
    config, rankers = pipeline.config, map(pipeline.files.ranker, (WHOLE, candidate))
    return Sources(
        [path for each in rankers if each.is_model for path in (*each.files, *each.exported_from)],
        settings=[repr(config.explain), *map(metric_version, explained_metrics(config))],
    )


def impression_log(pipeline: Pipeline, day: str) -> Sources:
    config, inputs = pipeline.config, pipeline.day_inputs(day)
    assert config.events is not None
    # The files count by content, and the choice of days changes no day.
    elsewhere = {"shows", "feedback", "start", "end", "lookback"}
    join = [config.events.model_dump(exclude={*elsewhere, "log"}), bool(config.events.log)]
    return Sources(inputs.files, inputs.token, [join, config.event_columns, config.engine.name])


def click_history(pipeline: Pipeline, _: str) -> Sources:
    """A day that could not be joined is tried again, and then keeps its fingerprint."""
    logs = (pipeline.address("impression_log", day) for day in pipeline.days)
    return Sources(data=[log.partition for log in logs if pipeline.store.is_unmade(log)])


def regressions(pipeline: Pipeline, _: str) -> Sources:
    days = [entry.address.fingerprint for entry in monitored_days(pipeline)]
    return Sources(data=days, settings=repr(pipeline.config.monitoring))


def monitored_days(pipeline: Pipeline) -> list[Entry]:
    """Return the versions of `online_metrics` that monitoring reads: the good ones so far.

    Days before the gate's lookback count as they were last built: their events may be gone.
    """
    recent = [pipeline.address("online_metrics", day) for day in pipeline.days]
    stored = pipeline.store.current("online_metrics")
    older = [address for address in stored if recent and address.partition < recent[0].partition]
    days = [*older, *recent][-pipeline.config.monitoring.days_read :]
    return [entry for entry in map(pipeline.store.find, days) if entry and not entry.failures]
