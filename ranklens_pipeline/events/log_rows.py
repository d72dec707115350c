"""The impression log out of DuckDB, as a table or a Parquet file.

The lists are unnested in Arrow, so that what describes an impression is sorted, copied and
encoded once, and not once for each of its documents.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ranklens_pipeline.files import replacing
from ranklens_pipeline.inputs.arrays import from_numpy, to_numpy
from ranklens_pipeline.storage.engines import DuckDB, Step

_LISTS = "SELECT * FROM impression_lists"
_IMPRESSIONS_PER_BATCH = 4096
_SLOTS_PER_PART = 250_000
# Arrow's writer does about a quarter of the work of DuckDB's, but on one thread.
_MOST_THREADS_FOR_ARROW = 4

_Repeat = Callable[[pa.Array, pa.Array], pa.Array]


def read_log(engine: DuckDB, steps: Sequence[Step]) -> pa.Table:
    """Return the log in the order of time, impression and position."""

    def collect(lists: pa.RecordBatchReader) -> pa.Table:
        batches = [_unnested(batch, pc.take) for batch in lists]
        return pa.Table.from_batches(batches, _row_schema(lists.schema, pc.take))

    select = f"{_LISTS} ORDER BY shown_at, impression_id"
    return engine.stream(steps, select, collect, _IMPRESSIONS_PER_BATCH)


def write_log(engine: DuckDB, steps: Sequence[Step], path: Path) -> None:
    """Replace a Parquet file with the log, in no particular order, or leave it as it was."""
    # Arrow would take a relative path such as `run:1/log.parquet` for a URL.
    with replacing(path.absolute()) as draft:
        if engine.n_threads > _MOST_THREADS_FOR_ARROW:
            engine.write(steps, "SELECT * FROM impression_log", draft)
        else:
            engine.stream(steps, _LISTS, lambda lists: _write(lists, draft), _IMPRESSIONS_PER_BATCH)


def _write(lists: pa.RecordBatchReader, path: Path) -> None:
    schema = _row_schema(lists.schema, _repeat_coded)
    with pq.ParquetWriter(
        path,
        schema,
        use_dictionary=[field.name for field in schema if pa.types.is_dictionary(field.type)],
        write_statistics=["shown_at"],
        write_batch_size=16384,
        # Readers then see plain text where the batches have dictionaries.
        store_schema=False,
    ) as writer:
        for batch in lists:
            for part in _parts(batch):
                writer.write_batch(_unnested(part, _repeat_coded))


def _parts(lists: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Cut a batch of long lists, which would take much memory to unnest and encode at once."""
    n_slots = len(lists["doc_id"].values)
    size = max(1, len(lists) * _SLOTS_PER_PART // max(n_slots, 1))
    return (lists.slice(start, size) for start in range(0, len(lists), size))


def _unnested(lists: pa.RecordBatch, repeat: _Repeat) -> pa.RecordBatch:
    """Return what the step impression_log makes of rows of impression_lists."""
    owners = pc.list_parent_indices(lists["doc_id"])
    slots = {
        "doc_id": lists["doc_id"].flatten(),
        "position": lists["position"].flatten(),
        "reward": _greatest_per_slot(lists["reward"], lists["doc_id"]),
    }
    is_shown = pc.or_kleene(slots["position"].cast(pa.bool_()), slots["position"].is_null())
    if is_shown.false_count:
        owners = owners.filter(is_shown)
        slots = {name: values.filter(is_shown) for name, values in slots.items()}
    names = lists.column_names
    columns = [slots[name] if name in slots else repeat(lists[name], owners) for name in names]
    return pa.RecordBatch.from_arrays(columns, names)


def _greatest_per_slot(earned: pa.StructArray, documents: pa.ListArray) -> pa.Array:
    """Few slots earn anything, so it is far cheaper to place the rewards than to look them up."""
    slots, rewards = earned.flatten()
    bounds = to_numpy(documents.offsets)
    starts = bounds[to_numpy(pc.list_parent_indices(slots))] - bounds[0]
    greatest = np.zeros(bounds[-1] - bounds[0])
    np.maximum.at(greatest, starts + to_numpy(slots.flatten()) - 1, to_numpy(rewards.flatten()))
    return from_numpy(greatest)


def _repeat_coded(values: pa.Array, owners: pa.Array) -> pa.Array:
    coded = values.dictionary_encode() if pa.types.is_string(values.type) else values
    return pc.take(coded, owners, boundscheck=False)


def _row_schema(lists: pa.Schema, repeat: _Repeat) -> pa.Schema:
    no_rows = pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in lists], schema=lists)
    return _unnested(no_rows, repeat).schema
