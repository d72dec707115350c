"""Making files, frames and tables readable by an engine."""

from __future__ import annotations

import codecs
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.config.events import JoinSettings, Table
from ranklens_pipeline.errors import ConfigError, DataError
from ranklens_pipeline.events.fields import Relation
from ranklens_pipeline.events.formats import FORMATS, LOG
from ranklens_pipeline.inputs.arrays import from_numpy
from ranklens_pipeline.inputs.columns import find_column, parse_numbers
from ranklens_pipeline.inputs.sources import expand, is_paths, is_url, open_binary, reading, shown
from ranklens_pipeline.inputs.tables import read_table
from ranklens_pipeline.storage.engines import DuckDB, Engine, Spark

MOST_JSON_KEYS = 2_000


def _reader_for(path: str) -> str | None:
    """Return the reader of DuckDB that streams a file, or None if `read_table` has to load it."""
    if not (is_url(path) or Path(path).is_file()):
        return None  # A pipe can be read only once.
    with reading(path), open_binary(path) as file:
        head = file.read(1024)
    if head.startswith(b"PAR1") or path.lower().endswith(".parquet"):
        return "parquet"
    start = head.removeprefix(codecs.BOM_UTF8).lstrip()[:1]
    return "json" if start in (b"{", b"") or re.search(r"\.(jsonl|ndjson)(\.\w+)?$", path) else None


def _folder_columns(path: str) -> dict[str, str]:
    return {key: unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", path)}


def _partitioning(path: str, columns: Iterable[str]) -> str:
    """DuckDB would let a folder such as ts=2026-09-01 replace the file's own column."""
    names = {name.lower() for name in _folder_columns(path)}
    adds_columns = bool(names) and names.isdisjoint(map(str.lower, columns))
    return f"hive_partitioning = {adds_columns}"


def _plain_numbers(cells: pa.ChunkedArray, where: str) -> pa.Array:
    """Respell 0,5 and 1,250.5 as SQL reads them. Other cells stay, to be quoted as they are."""
    values, _ = parse_numbers(cells, where=where)
    return pc.if_else(from_numpy(np.isnan(values)), cells, from_numpy(values).cast(cells.type))


class Sources(ExitStack):
    """Opens sources as relations, which stay readable until this is closed.

    `keys` are names of which a header holds one, which tells it from a title above it.
    `numbers` name the columns that a spreadsheet may have written with decimal commas.
    """

    def __init__(self, engine: Engine, keys: Sequence[str], numbers: Sequence[str] = ()) -> None:
        super().__init__()
        self.engine = engine
        self._expected = [tuple(keys)]
        self._numbers = numbers
        self._opened: dict[str, str | None] = {}

    @classmethod
    def for_join(cls, engine: Engine, settings: JoinSettings) -> Self:
        names = FORMATS[settings.format].renamed(settings.columns)
        keys = (*names["request"], *names["feedback_request"], *LOG.names["request"])
        return cls(engine, keys, (*names["reward"], *names["position"]))

    def open(self, source: Any, name: str) -> list[Relation]:
        """Open a `Table`, paths, globs, folders or a frame. Messages call a frame `name`."""
        engine = self.engine
        if isinstance(source, Table):
            return [Relation(name=source.table, sql=engine.table(source.table))]
        if isinstance(engine, Spark):
            return [self._spark_files(engine, source)]
        if is_paths(source):
            return self.files(expand(source))
        table = self.enter_context(self._duckdb.registered(read_table(source)))
        return [Relation(name=name, sql=table)]

    def files(self, paths: Sequence[str]) -> list[Relation]:
        """Open files in DuckDB. Parquet files with the same columns become one relation."""
        relations = []
        alike = defaultdict(list)
        for path in paths:
            if (reader := _reader_for(path)) == "parquet":
                alone = self._duckdb.scan(reader, [path], "hive_partitioning = false")
                types = self.engine.describe(f"SELECT * FROM {alone}")
                shape = (*_folder_columns(path), *types.items())
                alike[_partitioning(path, types), shape].append(path)
            elif sql := self._text_file(path, reader):
                relations.append(Relation(name=shown(path), sql=sql, is_text=True))
        for (partitioning, _), group in alike.items():
            name = " to ".join(map(shown, sorted({group[0], group[-1]})))
            relations.append(
                Relation(name=name, sql=self._duckdb.scan("parquet", group, partitioning))
            )
        return relations

    @property
    def _duckdb(self) -> DuckDB:
        if not isinstance(self.engine, DuckDB):
            raise ConfigError(
                "Trino reads tables, not files. Write `shows: {table: catalog.schema.name}`."
            )
        return self.engine

    def _text_file(self, path: str, reader: str | None) -> str | None:
        """Return the SQL for a file whose columns are all text, or None if it has no rows."""
        if path not in self._opened:
            self._opened[path] = self._json(path) if reader else self._table(path)
        return self._opened[path]

    def _json(self, path: str) -> str | None:
        """Types vary from line to line in real streams, so each top-level value is read as text.

        A line that is not a JSON object becomes a row of NULLs, and is counted as malformed.
        """
        options = ("ignore_errors = true", "format = 'newline_delimited'")
        objects = self._duckdb.scan("json_objects", [path], *options)
        found = self.engine.run(
            f"SELECT DISTINCT unnest(coalesce(json_keys(json), [NULL])) AS name FROM {objects}"
            f" ORDER BY name LIMIT {MOST_JSON_KEYS + 1}"
        )["name"].to_pylist()
        keys = {key.lower(): key for key in found if key and key.isprintable()}.values()
        if not found:
            return None
        if not keys or len(found) > MOST_JSON_KEYS:
            raise DataError(
                f"{shown(path)} is not JSON Lines: one object on each line, "
                f"with at most {MOST_JSON_KEYS:,} different keys in all."
            )
        columns = ", ".join(f"{self.engine.dialect.literal(key)}: 'VARCHAR'" for key in keys)
        return self._duckdb.scan(
            "json", [path], *options, _partitioning(path, keys), f"columns = {{{columns}}}"
        )

    def _table(self, path: str) -> str:
        table = read_table(path, expected=self._expected)
        for index, column in enumerate(table.schema):
            if column.type == pa.string() and find_column([column.name], *self._numbers):
                cells = _plain_numbers(table[index], shown(path))
                table = table.set_column(index, column.name, cells)
        for key, value in _folder_columns(path).items():
            if key not in table.column_names:
                table = table.append_column(key, pa.repeat(value, table.num_rows))
        # Stored in DuckDB, the rows can spill to disk, so only one file is in memory at a time.
        with self._duckdb.registered(table) as name:
            return f"({self.enter_context(self.engine.kept(f'SELECT * FROM {name}'))}) AS file"

    def _spark_files(self, engine: Spark, locations: Sequence[str]) -> Relation:
        # A URL is Spark's to list: its cluster may reach stores that this process cannot.
        paths = [
            path for place in locations for path in ([place] if is_url(place) else expand(place))
        ]
        options = {
            "mergeSchema": "true",
            "header": "true",
            "enforceSchema": "false",
            "escape": '"',
            "primitivesAsString": "true",
        }
        suffix = re.search(r"\.(?:nd)?(json|csv|tsv)[^/]*$", paths[0].lower())
        file_format = suffix[1] if suffix else "parquet"
        if file_format == "tsv":
            file_format, options["sep"] = "csv", "\t"
        if above_partitions := re.match(r"(.*?)/[^/=]+=[^/]*/", paths[0]):
            options["basePath"] = above_partitions[1]
        view = self.enter_context(engine.files(paths, file_format, **options))
        return Relation(name=", ".join(map(shown, locations)), sql=view)
