"""Production monitoring: daily traffic -> online metrics -> incidents."""

from ranklens_pipeline.gate.monitoring.daily import METRICS, OnlineMetrics, online_metrics
from ranklens_pipeline.gate.monitoring.incidents import Finding, Incident
from ranklens_pipeline.gate.monitoring.regressions import Regressions, find_regressions

__all__ = [
    "METRICS",
    "Finding",
    "Incident",
    "OnlineMetrics",
    "Regressions",
    "find_regressions",
    "online_metrics",
]
