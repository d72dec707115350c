"""Reading the single values that a caller passes."""

from typing import Any

import pyarrow as pa

from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.inputs import as_ids


def at_least(lowest: int, **argument: int) -> int:
    ((name, value),) = argument.items()
    if value < lowest:
        raise UsageError(f"{name} is {lowest} or more, unlike {value}.")
    return value


def as_id(value: Any) -> str:
    """Return a value as a table's reader would: 7.0 is "7", and a blank is empty."""
    return as_ids(pa.array([value]))[0].as_py() or ""
