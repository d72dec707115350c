"""The SQL engines that join events: DuckDB in this process, Spark and Trino past one machine."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from ranklens_pipeline.config.events import EngineSettings
from ranklens_pipeline.storage.engines.base import Engine, Step
from ranklens_pipeline.storage.engines.duckdb import DuckDB, configure_duckdb, connect_duckdb
from ranklens_pipeline.storage.engines.spark import Spark
from ranklens_pipeline.storage.engines.trino import Trino

__all__ = [
    "DuckDB",
    "Engine",
    "Spark",
    "Step",
    "Trino",
    "configure_duckdb",
    "connect_duckdb",
    "open_engine",
]


@contextmanager
def open_engine(settings: EngineSettings, connection: Any = None) -> Iterator[Engine]:
    """Yield the configured engine. A DuckDB `connection` is used if given, and is left open."""
    engine: Engine
    if settings.spark is not None:
        engine = Spark(settings.spark)
    elif settings.trino is not None:
        engine = Trino(settings.trino)
    else:
        engine = DuckDB(settings.duckdb, connection)
    with closing(engine):
        yield engine
