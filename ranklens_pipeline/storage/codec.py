"""A result as files: each table a Parquet file, each array a `.npy` file, the rest JSON."""

import dataclasses
import datetime as dt
import enum
import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_PACKAGE = __name__.partition(".")[0]


def encode(value: Any, folder: Path, name: str = "") -> Any:
    """Write the bulky parts of a value into `folder`, and return the JSON that describes it.

    Files are named after their field, so a result's main table is `table.parquet`.
    """

    def part(item: Any, key: object) -> Any:
        return encode(item, folder, f"{name}.{key}" if name else str(key))

    match value:
        case enum.Enum():
            return {"enum": _class_name(value), "value": value.value}
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case dt.date():
            return {"time" if isinstance(value, dt.datetime) else "date": value.isoformat()}
        case pa.Table():
            # Dictionaries of numbers would take a third of the time, to save a little space.
            texts = [field.name for field in value.schema if field.type == pa.string()]
            pq.write_table(value, folder / f"{name}.parquet", use_dictionary=texts)
            return {"table": f"{name}.parquet"}
        case pa.Array() | pa.ChunkedArray():
            return {"column": encode(pa.table({"values": value}), folder, name)}
        case np.ndarray():
            np.save(folder / f"{name}.npy", value, allow_pickle=False)
            return {"array": f"{name}.npy"}
        case list() | tuple():
            items = [part(item, index) for index, item in enumerate(value)]
            return {"list" if isinstance(value, list) else "tuple": items}
        case Mapping():
            # Keys may be users' text, so positions name the files.
            return {"dict": [[key, part(item, n)] for n, (key, item) in enumerate(value.items())]}
    names = [field.name for field in dataclasses.fields(value) if field.init]
    fields = {field: part(getattr(value, field), field) for field in names}
    return {"class": _class_name(value), "fields": fields}


def decode(node: Any, folder: Path) -> Any:
    """Rebuild the value that `encode` described."""
    match node:
        case {"class": name, "fields": fields}:
            return _class(name)(**{key: decode(item, folder) for key, item in fields.items()})
        case {"enum": name, "value": value}:
            return _class(name)(value)
        case {"time": text}:
            return dt.datetime.fromisoformat(text)
        case {"date": text}:
            return dt.date.fromisoformat(text)
        case {"table": file}:
            with pq.ParquetFile(folder / file) as parquet:
                return parquet.read()
        case {"column": table}:
            return decode(table, folder)["values"].combine_chunks()
        case {"array": file}:
            return np.load(folder / file, allow_pickle=False)
        case {"list": items}:
            return [decode(item, folder) for item in items]
        case {"tuple": items}:
            return tuple(decode(item, folder) for item in items)
        case {"dict": pairs}:
            return {key: decode(item, folder) for key, item in pairs}
    return node


def _class_name(value: object) -> str:
    module = type(value).__module__.removeprefix(f"{_PACKAGE}.")
    return f"{module}:{type(value).__name__}"


def _class(name: str) -> Any:
    module, _, attribute = name.partition(":")
    found = getattr(importlib.import_module(f"{_PACKAGE}.{module}"), attribute)
    # A stored file chooses the name, so it must not reach anything that acts.
    is_record = dataclasses.is_dataclass(found) or isinstance(found, enum.EnumType)
    if not is_record or not found.__module__.startswith(_PACKAGE):
        raise TypeError(f"{name} is not a record")
    return found
