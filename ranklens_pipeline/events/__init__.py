"""Shows and feedback become an impression log and its daily aggregates, with every row counted."""

from ranklens_pipeline.events.daily import JoinedDay, join_day
from ranklens_pipeline.events.flat_logs import click_statistics, log_columns
from ranklens_pipeline.events.impressions import ImpressionLog, impressions_from_events
from ranklens_pipeline.events.statistics import ClickStatistics

__all__ = [
    "ClickStatistics",
    "ImpressionLog",
    "JoinedDay",
    "click_statistics",
    "impressions_from_events",
    "join_day",
    "log_columns",
]
