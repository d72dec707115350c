"""Moving between Arrow and NumPy, and indexing flat arrays that hold many lists.

pyarrow's own conversions import pandas, which takes longer than a small evaluation does.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


def contiguous(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a column as one array."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 1:
        return array.chunk(0)
    return pa.concat_arrays(array.chunks) if array.num_chunks else pa.nulls(0, array.type)


def to_numpy(array: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Return a read-only view of numbers or booleans without nulls."""
    array = contiguous(array)
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(np.bool_)
    return np.from_dlpack(array)


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """Return numbers or booleans as an Arrow array."""
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else values
    buffer = pa.py_buffer(np.ascontiguousarray(data))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def nullable(values: Floats) -> pa.Array:
    """Return numbers as an Arrow array in which NaN is null."""
    buffers = [from_numpy(~np.isnan(values)).buffers()[1], from_numpy(values).buffers()[1]]
    return pa.Array.from_buffers(pa.float64(), len(values), buffers)


def strings(texts: Sequence[str]) -> pa.Array:
    """Return Python texts as an Arrow array."""
    encoded = [text.encode() for text in texts]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers).cast(pa.string())


def text_buffers(text: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Return where each cell of a string array starts and the last ends, and all their bytes."""
    _, offsets, data = text.buffers()
    if len(text) == 0 or data is None:
        return np.zeros(len(text) + 1, np.int32), np.zeros(0, np.uint8)
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return bounds - bounds[0], np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]]


def table_of(columns: dict[str, Any]) -> pa.Table:
    """Return a table of Arrow and NumPy columns."""
    arrays = [from_numpy(c) if isinstance(c, np.ndarray) else c for c in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns))


def offsets_of(lengths: NDArray[np.integer[Any]] | Mask) -> Indices:
    """Return where each list starts, followed by where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners(offsets: Indices) -> Indices:
    """Return the list that each row belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def ranges(starts: Indices | int, lengths: Indices) -> Indices:
    """Return `start, start + 1, ...` for each start and length, end to end."""
    offsets = offsets_of(lengths)
    rows: Indices = np.repeat(starts - offsets[:-1], lengths)
    rows += np.arange(len(rows))
    return rows


def stable_order(keys: NDArray[np.integer[Any]]) -> Indices:
    """Return the indices that sort keys of 0 or more, equal keys staying in order."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    # Sorting values is several times faster than sorting indices, so each key carries its index.
    packed: Indices = np.left_shift(keys, bits, dtype=np.int64)
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def ratio(above: ArrayLike, below: ArrayLike, *, otherwise: float = np.nan) -> Floats:
    """Divide where the denominator is positive."""
    result = np.full(np.broadcast(above, below).shape, otherwise, float)
    np.divide(above, below, out=result, where=np.greater(below, 0))
    return result
