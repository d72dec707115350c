"""The metrics that a configuration names."""

import uuid
from pathlib import Path

from ranklens_pipeline.config.project import Config
from ranklens_pipeline.errors import ConfigError, UsageError
from ranklens_pipeline.gate import check_settings
from ranklens_pipeline.metrics import Metric, parse_metric
from ranklens_pipeline.storage.fingerprints import content_digest

_loaded: dict[int, tuple[object, str]] = {}
"""Users' functions by `id`, each kept alive beside the digest of its code."""


def checked_metrics(config: Config) -> tuple[Metric, ...]:
    """Parse the metrics, and make sure that the gate's rules name only these."""
    try:
        metrics = tuple(parse_metric(name, folder=Path(config.folder)) for name in config.metrics)
        explained_metrics(config)
    except UsageError as error:
        raise ConfigError(f"metrics: {error}") from None
    check_settings(config.gate, metrics if config.qrels else (), has_rewards=bool(config.events))
    return metrics


def explained_metrics(config: Config) -> list[Metric]:
    """Return the metric of `explain.metric`, if that is set."""
    name = config.explain.metric
    return [parse_metric(name, folder=Path(config.folder))] if name else []


def metric_version(metric: Metric) -> object:
    """Return what a user's metric rests on besides its name.

    Python goes on running a module as it first read it, so a later edit of the file does not count
    in this process. A function without a file, as in a notebook, never counts as an earlier one.
    """
    if metric.is_built_in:
        return None
    function, file = metric.definition.function, Path(metric.source_file or "")
    if id(function) not in _loaded:
        version = content_digest(file) if file.is_file() else uuid.uuid4().hex
        _loaded[id(function)] = function, version
    return [_loaded[id(function)][1], metric.bounds, metric.is_quality]
