"""Aggregating an impression log that is already flat, for off-policy estimates."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events import schemas
from ranklens_pipeline.events.casts import SCALARS, Field
from ranklens_pipeline.events.fields import Fields
from ranklens_pipeline.events.sources import Sources
from ranklens_pipeline.events.statistics import ClickStatistics, aggregate_steps
from ranklens_pipeline.events.streams import DEEPEST_POSITION
from ranklens_pipeline.results import Result
from ranklens_pipeline.segments import MISSING
from ranklens_pipeline.storage.engines import DuckDB, Engine, Step
from ranklens_pipeline.storage.engines.dialects import DUCKDB, Kind

_IS_POSITION = f"position BETWEEN 1 AND {DEEPEST_POSITION} AND position = floor(position)"
# A faulty row leaves its mark on an aggregate, so the log is searched only to quote it.
_FAULTS = {
    "impression_totals": {
        "impression_id IS NULL": "has no impression id",
        f"{DUCKDB.trimmed('query_id::VARCHAR')} IS NULL": "has no query id",
        "NOT isfinite(reward)": "has a reward that is not a number",
        "repeats_position": "has two rows at one position",
    },
    "click_statistics": {
        f"{DUCKDB.trimmed('doc_id::VARCHAR')} IS NULL": "has a position but no document id",
        f"NOT coalesce({_IS_POSITION}, false)": "has a position that is not a whole number from 1",
    },
}


def log_columns(log: Any) -> list[str]:
    """Return the names of a log's columns."""
    if isinstance(table := log.table if isinstance(log, Result) else log, pa.Table):
        return list(table.column_names)
    with _opened(log) as (_, parts):
        return list(dict.fromkeys(column.name for part in parts for column in part.columns))


def click_statistics(
    log: Any,
    *,
    segments: Sequence[str] = (),
    cascade: bool = False,
    impression: str | None = None,
    query: str | None = None,
    doc: str | None = None,
    position: str | None = None,
    reward: str | None = None,
) -> ClickStatistics:
    """Aggregate a log with one row per shown document: files, a frame, or a result that holds one.

    A row with neither document nor position stands for a search without results. `cascade` adds
    the counts down to each impression's first click. Days are those of `shown_at`, in UTC. Rows
    come in no particular order.
    """
    names = {
        "impression": impression or "impression_id",
        "query": query or "query_id",
        "doc": doc or "doc_id",
        "position": position or "position",
        "reward": reward or "reward",
    }
    segments = schemas.segment_names(segments)
    numbers = (names["position"], names["reward"])
    with _opened(log, names["impression"], numbers) as (engine, parts):
        rows = " UNION ALL ".join(_rows(part, names, segments) for part in parts)
        cuts = ["day", "ranker", *segments]
        aggregates = aggregate_steps(engine.dialect, cuts, cascade=cascade, checked=True)
        with engine.prepared([Step("impression_log", rows), *aggregates]) as steps:
            _refuse_faults(engine, steps, parts[0].relation.name)
            measures = [*schemas.STATISTICS, *(schemas.CASCADE if cascade else ())]
            table = _fetch(engine, steps, "click_statistics", measures, segments)
            traffic = _fetch(engine, steps, "traffic", [*schemas.TRAFFIC], segments)
    if not table.num_rows:
        raise DataError(f"{parts[0].relation.name} shows no document.")
    counts = {"impressions": int(traffic["n_impressions"].to_numpy().sum())}
    return ClickStatistics(table=table, traffic=traffic, segments=tuple(segments), counts=counts)


@contextmanager
def _opened(
    log: Any, key: str = "impression_id", numbers: Sequence[str] = ()
) -> Iterator[tuple[Engine, list[Fields]]]:
    with closing(DuckDB()) as engine, Sources(engine, [key], numbers) as sources:
        relations = sources.open(log.table if isinstance(log, Result) else log, "the log")
        if not relations:
            raise DataError(f"{log} has no rows.")
        yield engine, [Fields(engine, relation) for relation in relations]


def _rows(fields: Fields, names: Mapping[str, str], segments: Sequence[str]) -> str:
    """Ids keep their types until they have been grouped, when there are far fewer to convert."""

    def required(role: str, name: str) -> Field:
        if field := fields.find(name):
            return field
        raise fields.missing(name, role)

    def label(field: Field) -> str:
        field.expect(SCALARS, "one value per row")
        return (
            field.as_text() if fields.relation.is_text or field.kind is Kind.FRACTION else field.sql
        )

    found = {role: required(role, name) for role, name in names.items()}
    position, shown_at, ranker = found["position"], fields.find("shown_at"), fields.find("ranker")
    instant = shown_at.as_instant("UTC") if shown_at else "NULL::BIGINT"
    columns = {
        "impression_id": label(found["impression"]),
        "query_id": label(found["query"]),
        "doc_id": label(found["doc"]),
        "position": position.sql if position.kind is Kind.INTEGER else position.as_number(),
        "reward": f"coalesce({found['reward'].as_number()}, 'NaN'::DOUBLE)",
        "shown_at": instant,
        "day": f"make_timestamp({instant})::DATE",
        "ranker": label(ranker) if ranker else "NULL::VARCHAR",
        **{name: label(required("segment", name)) for name in segments},
    }
    cells = ", ".join(f"{sql} AS {fields.dialect.quote(name)}" for name, sql in columns.items())
    return f"SELECT {cells} FROM {fields.relation.sql}"


def _refuse_faults(engine: Engine, steps: Sequence[Step], source: str) -> None:
    for name, faults in _FAULTS.items():
        flags = ", ".join(f"bool_or({condition})" for condition in faults)
        found = engine.fetch(steps, f"SELECT {flags} FROM {name}")
        for (condition, fault), flag in zip(faults.items(), found, strict=True):
            if flag[0].as_py():
                rows = name
                if name == "click_statistics":
                    rows = "(FROM impression_log WHERE doc_id IS NOT NULL OR position IS NOT NULL)"
                first = f"SELECT impression_id, query_id FROM {rows} WHERE {condition} ORDER BY ALL"
                [row] = engine.fetch(steps, f"{first} LIMIT 1").to_pylist()
                raise DataError(
                    f"{source}: impression {row['impression_id']!r} of query {row['query_id']!r} "
                    f"{fault}. Mend it, or convert the log with `ranklens impressions --log`."
                )


def _fetch(
    engine: Engine,
    steps: Sequence[Step],
    name: str,
    measures: list[pa.Field],
    segments: Sequence[str],
) -> pa.Table:
    schema = schemas.with_cuts(measures, segments)
    cells = []
    for column in schema:
        sql = engine.dialect.quote(column.name)
        if column.type == pa.string():
            sql = engine.dialect.trimmed(f"{sql}::VARCHAR")
        cells.append(f"coalesce({sql}, '{MISSING}')" if column.name in segments else sql)
    table = engine.fetch(steps, f"SELECT {', '.join(cells)} FROM {name}")
    return table.rename_columns(schema.names).cast(schema)
