"""Finding a column, and reading its cells as ids or numbers."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.errors import DataError, did_you_mean
from ranklens_pipeline.inputs.arrays import (
    Floats,
    Mask,
    contiguous,
    from_numpy,
    strings,
    text_buffers,
    to_numpy,
)

Names = str | int | Sequence[str] | None
"""A column's name or number, or names to try in turn; None stands for the usual ones."""

USUAL_NAMES = {
    "query": ("query_id", "qid", "topic_id", "query", "topic", "query_text"),
    "doc": ("doc_id", "docno", "document_id", "corpus_id", "doc", "document", "pid", "item_id"),
    "score": ("score",),
    "rank": ("rank", "position"),
    "list_id": ("list_id",),
    "relevance": ("relevance", "grade", "rating", "label", "rel", "score"),
    "text": ("text", "query_text", "query"),
    "weight": ("weight",),
    "title": ("title", "name"),
}

_PLAIN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_GROUPING = r"[ '\x{a0}\x{202f}\x{2019}]"
_GROUPED_WITH_POINT = rf"^[+-]?[1-9]\d{{0,2}}((,|{_GROUPING})\d{{3}})+(\.\d+)?$"
_WITH_COMMA = rf"(?i)^[+-]?(\d+|[1-9]\d{{0,2}}((\.|{_GROUPING})\d{{3}})+)(,\d+)?(e[+-]?\d+)?$"
_NO_VALUE = r"(?i)^(|nan?|n/a|null|none)$"


def names_for(role: str, given: Names) -> tuple[str, ...]:
    """Return the names under which a column is looked for."""
    return USUAL_NAMES[role] if given is None else as_names(given)


def as_names(given: Names) -> tuple[str, ...]:
    return (str(given),) if isinstance(given, str | int) else tuple(given or ())


def find_column(columns: Iterable[str], *names: str) -> str | None:
    """Return the column with the first of these names, whatever its case, spaces and dashes."""
    columns = list(columns)
    for name in names:
        if name in columns:
            return name
        for column in columns:
            if _folded(column) == _folded(name):
                return column
    return None


def require_column(columns: Sequence[str], *names: str, where: str, remedy: str = "") -> str:
    """Return what `find_column` does, or say which columns there are."""
    column = find_column(columns, *names)
    if column is None:
        present = ", ".join(map(excerpt, columns[:20]))
        raise DataError(
            f"{where} has no column {names[0]!r}; it has {present}."
            f"{did_you_mean(names[0], columns)} {remedy}".rstrip()
        )
    return column


def excerpt(value: object) -> str:
    """Return a value for a message: quoted, on one line and short."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def sample_of(ids: pa.Array | pa.ChunkedArray) -> str:
    """Return the first few distinct ids, for a message."""
    return ", ".join(map(excerpt, pc.unique(ids[:10_000])[:3].to_pylist()))


def cell_text(cell: Any) -> str | None:
    """Return a Python value as a file would spell it."""
    if isinstance(cell, float | np.floating):
        if np.isnan(cell):
            return None
        return (
            str(int(cell)) if float(cell).is_integer() and abs(float(cell)) < 2**53 else str(cell)
        )
    return None if cell is None else str(cell)


def as_ids(array: pa.Array | pa.ChunkedArray, *, where: str = "a column") -> pa.Array:
    """Return cells as trimmed text, null where blank. A typed `7.0` becomes `7`."""
    array = _decoded(array)
    if pa.types.is_floating(array.type):
        return _ids_from_floats(array, where)
    if isinstance(array.type, pa.UuidType):
        array = strings([str(uuid or "") for uuid in array.to_pylist()])
    try:
        text = array.cast(pa.string())
    except pa.ArrowException:
        text = None
    if text is None or pa.types.is_nested(array.type):
        raise DataError(f"{where} holds {array.type}. Give one id or text in each row.")
    text = _trimmed(text)
    lengths = pc.binary_length(text)
    if pc.min(lengths).as_py() == 0:
        return pc.if_else(lengths.cast(pa.bool_()), text, pa.nulls(len(text), pa.string()))
    return text


def as_numbers(array: pa.Array | pa.ChunkedArray, *, where: str = "a column") -> Floats:
    """Return cells as numbers, NaN where blank."""
    values, unreadable = parse_numbers(array, where=where)
    if unreadable.any():
        row = int(unreadable.argmax())
        raise DataError(f"{where}, row {row + 1}: {not_a_number(array[row].as_py())}")
    return values


def parse_numbers(array: pa.Array | pa.ChunkedArray, *, where: str) -> tuple[Floats, Mask]:
    """Return cells as numbers, and which of them are neither a number nor blank."""
    array = _decoded(array)
    try:
        return _floats(array), np.zeros(len(array), np.bool_)
    except pa.ArrowNotImplementedError:
        raise DataError(f"{where} holds {array.type}. Give one number in each row.") from None
    except pa.ArrowInvalid:
        return _numbers_as_typed(as_ids(array, where=where))


def not_a_number(cell: object) -> str:
    """Return why a cell was not read as a number, with the remedy."""
    if re.fullmatch(r"[+-]?[\d.]*,[\d.,]+", str(cell).strip()):
        return (
            f"{excerpt(cell)} is ambiguous: its comma may mark decimals or thousands. "
            "Write numbers as 1234.5."
        )
    return f"{excerpt(cell)} is not a number. Write numbers as 1234.5."


def matches(text: pa.Array, pattern: str) -> Mask:
    """Return which cells match a regular expression; a null does not."""
    return to_numpy(pc.and_kleene(pc.match_substring_regex(text, pattern), text.is_valid()))


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _decoded(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    array = contiguous(array)
    if pa.types.is_dictionary(array.type):
        return _viewless(array.dictionary).take(array.indices)
    return _viewless(array)


def _viewless(array: pa.Array) -> pa.Array:
    return array.cast(pa.string()) if pa.types.is_string_view(array.type) else array


def _trimmed(text: pa.Array) -> pa.Array:
    # As signed bytes, blanks and everything outside ASCII lie at or below a space.
    lowest = text_buffers(text)[1].view(np.int8).min(initial=127)
    return text if lowest > ord(" ") else pc.utf8_trim_whitespace(text)


def _ids_from_floats(array: pa.Array, where: str) -> pa.Array:
    values = _floats(array)
    exact_up_to = 2.0 ** (np.finfo(f"float{array.type.bit_width}").nmant + 1)
    if (rounded := np.abs(values) >= exact_up_to).any():
        raise DataError(
            f"{where} holds ids as floating-point numbers, and {values[rounded][0]:g} is too large "
            "to have kept its digits. Load the column as text or integers."
        )
    is_whole = values == np.floor(values)
    text = from_numpy(np.where(is_whole, values, 0).astype(np.int64)).cast(pa.string())
    if is_whole.all():
        return text
    text = pc.if_else(from_numpy(is_whole), text, array.cast(pa.string()))
    return pc.if_else(from_numpy(np.isnan(values)), pa.nulls(len(text), pa.string()), text)


def _floats(array: pa.Array) -> Floats:
    numbers = array.cast(pa.float64(), safe=False)
    if numbers.null_count:
        numbers = pc.coalesce(numbers, from_numpy(np.array([np.nan]))[0])
    return to_numpy(numbers)


def _numbers_as_typed(text: pa.Array) -> tuple[Floats, Mask]:
    """Read decimal commas and grouped thousands, where the column shows which is meant."""
    text = pc.replace_substring(pc.coalesce(text, strings([""])[0]), "\N{MINUS SIGN}", "-")
    fits_point = matches(text, _PLAIN) | matches(text, _GROUPED_WITH_POINT)
    fits_comma = matches(text, _WITH_COMMA)
    needs_point, needs_comma = (fits_point & ~fits_comma).any(), (fits_comma & ~fits_point).any()
    plain = pc.replace_substring_regex(text, _GROUPING, "")
    if needs_comma and not needs_point:
        plain = pc.replace_substring(pc.replace_substring(plain, ".", ""), ",", ".")
        readable = fits_comma
    elif needs_point and not needs_comma:
        plain, readable = pc.replace_substring(plain, ",", ""), fits_point
    else:
        readable = fits_point & matches(plain, _PLAIN)
    values = np.full(len(text), np.nan)
    values[readable] = _floats(plain.filter(from_numpy(readable)))
    return values, ~readable & ~matches(text, _NO_VALUE)
