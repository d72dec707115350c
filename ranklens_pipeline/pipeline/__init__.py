"""A configuration as a graph of stored tables. Dagster schedules it, but is not needed here."""

from ranklens_pipeline.pipeline.core import Pipeline

__all__ = ["Pipeline"]
