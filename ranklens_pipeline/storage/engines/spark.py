"""Spark, through a session in this process or through Spark Connect."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from ranklens_pipeline.config.events import SparkSettings
from ranklens_pipeline.errors import ConfigError, DataError, import_optional
from ranklens_pipeline.storage.engines.base import Engine, temporary_name
from ranklens_pipeline.storage.engines.dialects import SPARK

# Spark has no nanosecond timestamps; as integers they are read like any other epoch time.
_NANOSECONDS = "spark.sql.legacy.parquet.nanosAsLong"


class Spark(Engine):
    """The session outlives the engine: it may be the user's, and starting one takes seconds."""

    dialect = SPARK

    def __init__(self, settings: SparkSettings) -> None:
        builder = import_optional("pyspark.sql", install="ranklens-pipeline[spark]")
        builder = builder.SparkSession.builder
        if settings.url:
            is_connect = settings.url.startswith("sc://")
            builder = builder.remote(settings.url) if is_connect else builder.master(settings.url)
        with self._explained():
            self.session = builder.config(map=settings.config).getOrCreate()
            self._nanoseconds = self.session.conf.get(_NANOSECONDS)
            self.session.conf.set(_NANOSECONDS, "true")

    def describe(self, select: str) -> dict[str, str]:
        with self._explained():
            types = self.session.sql(select).dtypes
        return {name: "timestamp_ltz" if kind == "timestamp" else kind for name, kind in types}

    def run(self, sql: str) -> pa.Table:
        with self._explained():
            return self.session.sql(sql).toArrow()

    def table(self, name: str) -> str:
        # A session remembers which files a table has, and would never see a late one.
        sql = super().table(name)
        with self._explained():
            self.session.catalog.refreshTable(sql)
        return sql

    @contextmanager
    def kept(self, select: str) -> Iterator[str]:
        name = temporary_name()
        with self._explained():
            self.session.sql(select).cache().createTempView(name)
        try:
            yield f"SELECT * FROM {name}"
        finally:
            self.session.catalog.dropTempView(name)

    @contextmanager
    def files(self, paths: Sequence[str], file_format: str, **options: str) -> Iterator[str]:
        """Yield the name of a view of files, which need be readable by the cluster alone."""
        name = temporary_name()
        with self._explained():
            reader = self.session.read.format(file_format).options(**options)
            reader.load(list(paths)).createTempView(name)
        try:
            yield name
        finally:
            self.session.catalog.dropTempView(name)

    def close(self) -> None:
        self.session.conf.set(_NANOSECONDS, self._nanoseconds)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException, PySparkRuntimeError

        try:
            yield
        except PySparkRuntimeError as error:
            raise ConfigError(f"Spark is not available: {error}") from error
        except (PySparkException, Py4JError) as error:
            cause = str(getattr(error, "java_exception", error)).strip().splitlines()[0]
            raise DataError(f"Spark: {cause}") from error
