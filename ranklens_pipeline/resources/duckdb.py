"""DuckDB as an in-memory engine over the store's Parquet files."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from dagster_duckdb import DuckDBResource
from duckdb import DuckDBPyConnection

from ranklens_pipeline.storage.engines import configure_duckdb


class EngineResource(DuckDBResource):
    """Connections that work in UTC, download nothing, and close after an error too."""

    database: str = ":memory:"

    @contextmanager
    def get_connection(self) -> Iterator[DuckDBPyConnection]:
        with super().get_connection() as connection, closing(connection):
            configure_duckdb(connection)
            yield connection
