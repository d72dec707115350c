"""DuckDB as an in-memory engine over files."""

from __future__ import annotations

import glob
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa

from ranklens_pipeline.config.events import DuckDBSettings
from ranklens_pipeline.errors import ConfigError, DataError
from ranklens_pipeline.inputs.sources import shown
from ranklens_pipeline.storage.engines.base import Engine, Step, statement, temporary_name
from ranklens_pipeline.storage.engines.dialects import DUCKDB

_Value = TypeVar("_Value")

# With the rest of the process, this stays under 4 GB.
_USUAL_MEMORY = "3.3GB"
# Row groups that fit the cache, and no long tries at a dictionary, save a sixth of the time.
_PARQUET = (
    "FORMAT parquet, ROW_GROUP_SIZE 32768, DICTIONARY_SIZE_LIMIT 2048, WRITE_BLOOM_FILTER false"
)


def configure_duckdb(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Make a connection independent of the host's zone, the network and the working folder."""
    # DuckDB creates this folder only when it spills, and removes it on closing.
    spill_folder = DUCKDB.literal(str(Path(tempfile.gettempdir(), temporary_name())))
    connection.execute(
        "SET autoinstall_known_extensions = false; SET GLOBAL TimeZone = 'UTC';"
        f"SET enable_progress_bar = false; SET temp_directory = {spill_folder}"
    )
    return connection


def connect_duckdb() -> duckdb.DuckDBPyConnection:
    """Return a new in-memory database."""
    return configure_duckdb(duckdb.connect())


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Arrow keeps only the text of an error that comes while DuckDB streams."""
    try:
        yield from reader
    except OSError as error:
        kinds = {"Out of Memory": duckdb.OutOfMemoryException}
        raise kinds.get(str(error).partition(" Error")[0], duckdb.Error)(str(error)) from None


class DuckDB(Engine):
    """The default engine, and the only one that writes the full log."""

    dialect = DUCKDB

    def __init__(
        self,
        settings: DuckDBSettings | None = None,
        connection: duckdb.DuckDBPyConnection | None = None,
    ) -> None:
        self._settings = settings or DuckDBSettings()
        self._owns_connection = connection is None
        self.connection = connection or connect_duckdb()
        threads = f"SET threads = {self._settings.threads}" if self._settings.threads else ""
        self.connection.execute(
            f"SET memory_limit = '{self._settings.memory_limit or _USUAL_MEMORY}';"
            # DuckDB cannot tell how far arrays unnest, and would hash the larger side of a join.
            # With these off it hashes the right side, where the SQL always puts the smaller.
            "SET disabled_optimizers = 'join_order,build_side_probe_side';"
            # Memory is then kept for the next step, and not handed back and faulted in again.
            "SET allocator_background_threads = true;"
            # The operating system caches local files already.
            "SET enable_external_file_cache = false;"
            f"SET preserve_insertion_order = false; {threads}"
        )

    def describe(self, select: str) -> dict[str, str]:
        with self._explained():
            relation = self.connection.sql(select)
            return dict(zip(relation.columns, map(str, relation.types), strict=True))

    def run(self, sql: str) -> pa.Table:
        return self._attempt(lambda: self.connection.sql(sql).to_arrow_table())

    def scan(self, reader: str, paths: Sequence[str], *options: str) -> str:
        """Return the call of `read_<reader>` for files. `key=value` folders add text columns."""
        # Object stores are reached through fsspec, since DuckDB would download an extension.
        for protocol in {path.partition("://")[0] for path in paths if "://" in path}:
            self.connection.execute("SET enable_external_file_cache = true")
            if not self.connection.filesystem_is_registered(protocol):
                import fsspec

                self.connection.register_filesystem(fsspec.filesystem(protocol))
        names = ", ".join(self.dialect.literal(glob.escape(path)) for path in paths)
        arguments = [f"[{names}]", "hive_types_autocast = false", *options]
        if reader == "parquet":
            # A file's statistics leave NaN out, and DuckDB would skip checks on their word.
            arguments.append("can_have_nan = true")
        return f"read_{reader}({', '.join(arguments)})"

    def write(self, steps: Sequence[Step], select: str, path: Path) -> None:
        """Stream the rows of a query into a Parquet file."""
        query = statement(self.dialect, steps, select)
        self._execute(f"COPY ({query}) TO {self.dialect.literal(str(path))} ({_PARQUET})")

    def stream(
        self,
        steps: Sequence[Step],
        select: str,
        consume: Callable[[pa.RecordBatchReader], _Value],
        batch_size: int,
    ) -> _Value:
        """Return what `consume` makes of a query's batches. It may be called a second time."""

        def work() -> _Value:
            query = self.connection.sql(statement(self.dialect, steps, select))
            with query.to_arrow_reader(batch_size) as reader:
                return consume(pa.RecordBatchReader.from_batches(reader.schema, _batches(reader)))

        return self._attempt(work)

    @property
    def n_threads(self) -> int:
        return int(self.run("SELECT current_setting('threads')")[0][0].as_py())

    @contextmanager
    def kept(self, select: str) -> Iterator[str]:
        name = temporary_name()
        self._execute(f"CREATE TEMPORARY TABLE {name} AS {select}")
        try:
            yield f"SELECT * FROM {name}"
        finally:
            # After a fatal error this fails too, and would hide the cause.
            with suppress(duckdb.Error):
                self.connection.execute(f"DROP TABLE {name}")

    @contextmanager
    def registered(self, table: pa.Table) -> Iterator[str]:
        """Yield the name under which queries can read an Arrow table."""
        name = temporary_name()
        with self._explained():
            self.connection.register(name, table)
        try:
            yield name
        finally:
            with suppress(duckdb.Error):
                self.connection.unregister(name)

    def close(self) -> None:
        if self._owns_connection:
            self.connection.close()

    def _execute(self, sql: str) -> None:
        self._attempt(lambda: self.connection.execute(sql))

    def _attempt(self, work: Callable[[], _Value]) -> _Value:
        """Unless the user set the limit, work that cannot spill may have the machine's memory."""
        with self._explained():
            try:
                return work()
            except duckdb.OutOfMemoryException:
                if self._settings.memory_limit:
                    raise
            self.connection.execute("RESET memory_limit")
            return work()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except duckdb.OutOfMemoryException as error:
            limit = self._settings.memory_limit
            raise ConfigError(
                f"DuckDB needs more than {limit} of memory, or more temporary space. Raise "
                "`memory_limit` under `engine: duckdb`, or --memory-limit."
                if limit
                else "DuckDB ran out of memory or temporary space. Join fewer days at a time."
            ) from error
        except (duckdb.ParserException, duckdb.BinderException, duckdb.InterruptException):
            raise
        except RuntimeError as error:
            # This is all that DuckDB leaves of a signal that comes during a query.
            if str(error) == "Query interrupted":
                raise KeyboardInterrupt from None
            raise
        except duckdb.Error as error:
            cause = shown(str(error).splitlines()[0])
            is_full = "No space left" in cause
            raise (ConfigError if is_full else DataError)(cause) from error
