"""Ranking metrics: their names, the order of a list, and a ranker's values on labelled queries."""

from ranklens_pipeline.metrics.evaluation import Evaluation, evaluate, run_segments
from ranklens_pipeline.metrics.lists import RankedLists
from ranklens_pipeline.metrics.metric import Metric
from ranklens_pipeline.metrics.names import MetricLike, parse_metric, parse_metrics
from ranklens_pipeline.metrics.ordering import rank_order, ranked
from ranklens_pipeline.metrics.overlap import Overlap, rbo
from ranklens_pipeline.metrics.registry import register_metric

__all__ = [
    "Evaluation",
    "Metric",
    "MetricLike",
    "Overlap",
    "RankedLists",
    "evaluate",
    "parse_metric",
    "parse_metrics",
    "rank_order",
    "ranked",
    "rbo",
    "register_metric",
    "run_segments",
]
