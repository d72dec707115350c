"""Runs: the documents that a ranker returned for each query, with their scores."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any, TypeVar

import pyarrow as pa

from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.inputs import sources
from ranklens_pipeline.inputs.arrays import from_numpy, owners, table_of
from ranklens_pipeline.inputs.blocks import (
    Block,
    MixedSegmentsError,
    ScatteredError,
    block_makers,
    windows,
)
from ranklens_pipeline.inputs.columns import Names, excerpt, names_for
from ranklens_pipeline.inputs.judgments import Qrels, holds_sources
from ranklens_pipeline.inputs.parallel import parallel_map
from ranklens_pipeline.inputs.rows import Reader, no_rows, place_of_repeat
from ranklens_pipeline.inputs.run_columns import RunColumns, run_reader
from ranklens_pipeline.inputs.tables import open_tables

Value = TypeVar("Value")

WINDOW_ROWS = 1 << 19
# Each window looks its queries up among all the labelled ones, so it must outweigh them.
WINDOW_ROWS_PER_QUERY = 10


class Run:
    """One ranker's lists. Make one with `run`.

    `table` has query_id, doc_id and score, then list_id and segment columns if there are any. Where
    only ranks or the row order were given, the score is minus the rank.
    """

    def __init__(self, name: str, readers: Sequence[Reader], *, strict: bool) -> None:
        if len({reader.gives for reader in readers}) > 1:
            raise DataError(f"The files of {name} have different columns. Give each the same.")
        self.name, self._readers, self._strict = name, readers, strict
        self.has_lists = "list_id" in readers[0].gives
        self.segment_columns = tuple(
            c for c in readers[0].gives if c not in ("query_id", "doc_id", "score", "list_id")
        )
        self.notes = tuple(note for reader in readers for note in reader.notes)
        self._loaded: pa.Table | None = None
        self._counts: dict[str, Any] | None = None

    @property
    def table(self) -> pa.Table:
        return self.load()._loaded

    @property
    def counts(self) -> dict[str, Any]:
        """The rows and lists that were kept, and the rows that were skipped, by reason."""
        if self._counts is None:
            self.scan(lambda _: None)
        return dict(self._counts or {})

    def load(self) -> "Run":
        """Read and check every row, and keep them in memory."""
        if self._loaded is None:
            self._loaded, self._readers = pa.concat_tables(self.scan(_rows_of)), ()
        return self

    def scan(self, visit: Callable[[Block], Value], qrels: Qrels | None = None) -> list[Value]:
        """Call `visit` on each block of lists, from several threads, and return what it gives.

        A file whose lists lie together is never all in memory. Any other is read again, whole.
        """
        n_labelled = qrels.index.queries.keys.num_rows if qrels else 0
        try:
            try:
                return self._scan(
                    visit, qrels, max(WINDOW_ROWS, WINDOW_ROWS_PER_QUERY * n_labelled)
                )
            except ScatteredError:
                return self._scan(visit, qrels, sys.maxsize)
        except MixedSegmentsError as mixed:
            column, query = mixed.args
            raise DataError(
                f"{self._readers[0].raw.name}: one list of query {excerpt(query)} has several "
                f"values in column {column!r}. A segment describes a whole list; if the query "
                "has several lists, name the column that tells them apart as `list_id`."
            ) from None

    def _scan(
        self, visit: Callable[[Block], Value], qrels: Qrels | None, window_rows: int
    ) -> list[Value]:
        def work(make: Callable[[], Block]) -> tuple[Value, Counter[str]]:
            block = make()
            n_repeats = len(block.repeats[0])
            if n_repeats and self._strict:
                raise self._repeat_error(block)
            block = block.without_repeats() if n_repeats else block
            sizes = Counter(rows=len(block.scores), lists=len(block.lists), repeats=n_repeats)
            return visit(block), sizes

        dropped: Counter[str] = Counter()
        keys = ["query_id", "list_id"] if self.has_lists else ["query_id"]
        makers = (
            make
            for table, groups in windows(self._tables(dropped), keys, window_rows)
            for make in block_makers(table, groups, qrels.index if qrels else None)
        )
        results = list(parallel_map(work, makers))
        if not results:
            raise no_rows(self._readers[0].raw.name, dropped)
        if self._loaded is None:
            total = sum((sizes for _, sizes in results), Counter[str]())
            dropped += Counter(repeated_document=total["repeats"])
            self._counts = {"rows": total["rows"], "lists": total["lists"], "skipped": {**dropped}}
        return [value for value, _ in results]

    def _tables(self, dropped: Counter[str]) -> Iterator[pa.Table]:
        if self._loaded is not None:
            yield from (pa.Table.from_batches([batch]) for batch in self._loaded.to_batches())
        for reader in self._readers:
            yield from reader.tables(strict=self._strict, dropped=dropped)

    def _repeat_error(self, block: Block) -> DataError:
        (key,) = _rows_of(block).slice(block.repeats[1].min(), 1).drop_columns("score").to_pylist()
        return DataError(
            f"{place_of_repeat(self._readers, key)}: query {excerpt(key['query_id'])} lists "
            f"document {excerpt(key['doc_id'])} twice. Keep one row, or name the column that tells "
            "a query's lists apart as `list_id`. --no-strict (strict=False) keeps the best row."
        )

    def __repr__(self) -> str:
        if self._counts is None:
            return f"Run({self.name!r})"
        return f"Run({self.name!r}: {self._counts['rows']:,} rows, {self._counts['lists']:,} lists)"


def run(
    source: Any,
    *,
    query: Names = None,
    doc: Names = None,
    score: Names = None,
    rank: Names = None,
    list_id: Names = None,
    segments: str | Sequence[str] | None = None,
    name: str | None = None,
    strict: bool = True,
    lazy: bool = False,
) -> Run:
    """Read a run from files, a frame or a dict. Several files are parts of one run.

    Documents are ordered by `score`, else by `rank`, else as the rows come. A bad row is a
    `DataError`; without `strict` it is skipped and counted. A `lazy` run reads and checks its rows
    each time that it is used, which lets it be larger than memory.
    """
    if isinstance(source, Run):
        return source
    segments = (segments,) if isinstance(segments, str) else tuple(dict.fromkeys(segments or ()))
    columns = RunColumns(query, doc, score, rank, list_id, segments)
    expected = [names_for("query", query), names_for("doc", doc)]
    tables = open_tables(source, expected, name=name or "run")
    readers = [run_reader(raw, columns) for raw in tables]
    if name is None:
        is_named_whole = isinstance(source, str | os.PathLike) and "*" not in str(source)
        name = sources.stem(sources.shown(str(source)) if is_named_whole else tables[0].name)
    opened = Run(name, readers, strict=strict)
    return opened if lazy else opened.load()


def ranker(source: Any, **options: Any) -> tuple[Run, ...]:
    """Read one run for each seed of a ranker: a list, glob or folder of runs, or a single one.

    The options are those of `run`. Files named `part-*` in one folder, as Spark writes them, are
    one run.
    """
    if isinstance(source, list | tuple) and not source:
        raise UsageError("No run was given. Give at least one.")
    if holds_sources(source):
        return tuple(seed for part in source for seed in ranker(part, **options))
    if not sources.is_paths(source):
        return (run(source, **options),)
    seeds: dict[str, list[str]] = {}
    for path in sources.expand(source):
        is_part = PurePath(path).name.startswith("part-")
        seeds.setdefault(str(PurePath(path).parent) if is_part else path, []).append(path)
    name = options.pop("name", None)
    return tuple(
        run(paths, name=name or sources.stem(sources.shown(whole)), **options)
        for whole, paths in seeds.items()
    )


Read = Callable[..., tuple[Run, ...]]


def list_columns(source: Any, names: Iterable[str], read: Read) -> list[str]:
    """Return those of some columns by which a ranker's lists of one query may differ."""
    columns = []
    for name in dict.fromkeys(names):
        with suppress(DataError):
            columns += [name] * all(r.has_lists for r in read(source, segments=[name], lazy=True))
    return columns


def _rows_of(block: Block) -> pa.Table:
    keys = block.lists.take(from_numpy(owners(block.offsets)))
    rest = {name: keys[name] for name in keys.column_names[1:]}
    return table_of(
        {"query_id": keys["query_id"], "doc_id": block.doc_ids, "score": block.scores, **rest}
    )
