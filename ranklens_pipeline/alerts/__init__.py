"""Alerts: what they say, where they go, and the outbox that sees them through."""

from ranklens_pipeline.alerts.alert import Alert, Link
from ranklens_pipeline.alerts.outbox import Outbox

__all__ = ["Alert", "Link", "Outbox"]
