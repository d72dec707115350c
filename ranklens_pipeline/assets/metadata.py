"""What the Dagster UI shows of a table, a check and a decision."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import dagster as dg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ranklens_pipeline.checks import Check
from ranklens_pipeline.results import Result
from ranklens_pipeline.segments import OVERALL, segment_key
from ranklens_pipeline.storage.decisions import DecisionRecord
from ranklens_pipeline.storage.store import Entry, main_file

Metadata = dict[str, Any]
_MAX_NUMBERS = 40
_OVERALL_KEYS = ("metric", "estimator")
_OVERALL_NUMBERS = ("value", "delta")


def of_entry(entry: Entry, *, is_reused: bool) -> Metadata:
    from ranklens_pipeline.report import preview_markdown

    result, path = entry.value, main_file(entry.folder)
    with pq.ParquetFile(path) as parquet:
        shown = result
        if parquet.schema_arrow.names != result.table.column_names:
            head = islice(parquet.iter_batches(batch_size=10), 1)
            shown = Result(table=pa.Table.from_batches(head, parquet.schema_arrow))
        metadata = {
            "dagster/row_count": parquet.metadata.num_rows,
            "dagster/column_schema": _schema(parquet.schema_arrow),
        }
    numbers = [*_overall_numbers(result.table), *_counted(result.counts)]
    metadata |= {
        "preview": dg.MetadataValue.md(preview_markdown(shown)),
        **_plotted(numbers),
        "path": dg.MetadataValue.path(path),
        "reused": is_reused,
    }
    if result.notes:
        metadata["notes"] = " ".join(result.notes)
    if (dropped := getattr(result, "dropped", None)) is not None and dropped.num_rows:
        metadata["dropped_rows"] = _table(dropped.to_pylist())
    return metadata


def of_checks(checks: Sequence[Check], entry: Entry) -> Metadata:
    failed = [check for check in checks if not check.passed]
    rows = [{"passed": check.passed, "finding": check.message} for check in [*failed, *checks]]
    metadata: Metadata = {}
    if remedy := " ".join(dict.fromkeys(check.remedy for check in failed)).strip():
        metadata["remedy"] = remedy
    if rows:
        metadata["evidence"] = _table(list({row["finding"]: row for row in rows}.values()))
    if samples := [sample for check in failed for sample in check.samples]:
        metadata["sample_rows"] = _table(samples)
    if entry.failures:
        metadata["kept_in"] = dg.MetadataValue.path(entry.folder)
    return metadata | _plotted((check.name, float(check.observed)) for check in checks)


def description(sentences: Iterable[object]) -> str | None:
    """Return the text of a check result, which the UI reads as Markdown."""
    from ranklens_pipeline.report import escape_markdown

    return escape_markdown(" ".join(map(str, sentences))) or None


def of_decision(record: DecisionRecord) -> Metadata:
    from ranklens_pipeline.gate import Verdict
    from ranklens_pipeline.gate.decision import SCHEMA, Decision
    from ranklens_pipeline.report import preview_markdown

    rows = [{**guard, "segment": segment_key(guard["segment"])} for guard in record.guards]
    guards = pa.Table.from_pylist(rows, SCHEMA)
    decision = Decision(
        table=guards,
        verdict=Verdict(record.verdict),
        reasons=tuple(record.reasons),
        next_steps=tuple(record.next_steps),
        look=record.look,
        level=record.level or 0.0,
    )
    return {
        "verdict": record.verdict,
        "preview": dg.MetadataValue.md(preview_markdown(decision)),
        "report": dg.MetadataValue.path(record.report),
        **_plotted((f"{row['metric']} delta", row["delta"]) for row in record.changes),
        "look": record.look,
        "decision": record.id,
        "dagster/row_count": guards.num_rows,
        "dagster/column_schema": _schema(guards.schema),
    }


def of_verdict(record: DecisionRecord) -> Metadata:
    return {
        "verdict": record.verdict,
        "evidence": " ".join(record.reasons),
        "remedy": " ".join(record.next_steps),
        "report": dg.MetadataValue.path(record.report),
    }


def _plotted(numbers: Iterable[tuple[str, float | None]]) -> Metadata:
    """The UI plots these over time, and prints every digit that it is given."""
    return {
        name: number if isinstance(number, int) else float(f"{number:.4g}")
        for name, number in islice(numbers, _MAX_NUMBERS)
        if number is not None and math.isfinite(number)
    }


def _schema(schema: Any) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(field.name, str(field.type)) for field in schema])


def _table(rows: Sequence[Mapping[str, Any]]) -> dg.MetadataValue[Any]:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return dg.MetadataValue.table(
        [dg.TableRecord({name: str(row.get(name, "")) for name in columns}) for row in rows],
        dg.TableSchema([dg.TableColumn(name) for name in columns]),
    )


def _counted(counts: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, count in counts.items():
        if isinstance(count, Mapping):
            yield from _counted(count, f"{prefix}{name} ")
        elif isinstance(count, int | float):
            yield f"{prefix}{name}", count


def _overall_numbers(table: Any) -> Iterator[tuple[str, float]]:
    """Yield the headline of each metric or estimator, which the UI plots over time."""
    key = next((name for name in _OVERALL_KEYS if name in table.column_names), None)
    if key is None:
        return
    if "segment" in table.column_names:
        table = table.filter(pc.equal(table["segment"], OVERALL))
    for row in table.slice(0, _MAX_NUMBERS).to_pylist():
        for name in _OVERALL_NUMBERS:
            if isinstance(row.get(name), float):
                yield f"{row[key]} {name}".removesuffix(" value"), row[name]
