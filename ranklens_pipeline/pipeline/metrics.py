"""The metrics that a configuration names."""

from pathlib import Path

from ranklens_pipeline.config.project import Config
from ranklens_pipeline.errors import ConfigError, UsageError
from ranklens_pipeline.gate import check_settings
from ranklens_pipeline.metrics import Metric, parse_metric


def checked_metrics(config: Config) -> tuple[Metric, ...]:
    """Parse the metrics, and make sure that the gate's rules name only these."""
    try:
        metrics = tuple(parse_metric(name, folder=Path(config.folder)) for name in config.metrics)
        if config.explain.metric:
            parse_metric(config.explain.metric, folder=Path(config.folder))
    except UsageError as error:
        raise ConfigError(f"metrics: {error}") from None
    check_settings(config.gate, metrics if config.qrels else (), has_rewards=bool(config.events))
    return metrics
