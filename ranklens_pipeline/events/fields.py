"""Finding columns, and what is nested in them, in rows that an engine can read.

A path is `name`, `a.b` for a member of a struct, a map or JSON text, `a[b]` for the value named
`b` in a list of name-value pairs, or `a[].b` for one member of each element of a list.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from ranklens_pipeline.errors import DataError, did_you_mean
from ranklens_pipeline.events.casts import Field
from ranklens_pipeline.inputs.columns import find_column
from ranklens_pipeline.storage.engines import Engine
from ranklens_pipeline.storage.engines.dialects import Kind


@dataclass(frozen=True, kw_only=True)
class Relation:
    """Rows that an engine can read: `sql` follows FROM, and `name` is for messages.

    Rows without a readable time are counted at the instant `home`, if there is one.
    `is_text` rows are costly to parse. `is_other_day` rows all lie outside the day being joined.
    """

    name: str
    sql: str
    home: int | None = None
    is_text: bool = False
    is_other_day: bool = False


class Fields:
    """The columns of one relation. Letter case, spaces and dashes in names do not count."""

    def __init__(self, engine: Engine, relation: Relation) -> None:
        self.engine = engine
        self.dialect = engine.dialect
        self.relation = relation

    @cached_property
    def columns(self) -> list[Field]:
        types = self.engine.describe(f"SELECT * FROM {self.relation.sql}")
        return [self._field(name, self.dialect.quote(name), kind) for name, kind in types.items()]

    def find(self, *paths: str) -> Field | None:
        """Return the first of these that exists. In JSON text and in maps, every path does."""
        for path in paths:
            for column, rest in _starting(self.columns, path):
                if field := self._descend(column, rest):
                    return replace(field, name=path if rest else column.name)
        return None

    def find_filled(self, *paths: str) -> Field | None:
        """Like `find`, but a nested path must hold a value in some row."""
        for field in filter(None, map(self.find, paths)):
            probe = f"SELECT 1 AS found FROM {self.relation.sql} WHERE {field.sql} IS NOT NULL"
            if field in self.columns or self.engine.run(f"{probe} LIMIT 1").num_rows:
                return field
        return None

    def missing(self, path: str, role: str) -> DataError:
        names = [column.name for column in self.columns]
        return DataError(
            f"{self.relation.name} has no column {path!r}; it has {', '.join(names[:30])}."
            f"{did_you_mean(path, names)} If its `{role}` column is called otherwise, name it."
        )

    def id_list(self, path: str, separator: str | None) -> tuple[Field, str] | None:
        """Return the list at a path, and the SQL for its array of ids."""
        list_path, _, member = path.partition("[].")
        if not member and "." in path and not self.find_filled(path):
            list_path, _, member = path.rpartition(".")
        if not (field := self.find(list_path)):
            return None
        field.expect({Kind.LIST, Kind.TEXT}, "lists of documents")
        array = field.sql if field.kind is Kind.LIST else self._parsed(field, member, separator)
        element = self._elements(array).find(f"item.{member}" if member else "item")
        if element is None:
            return None
        if element.kind is Kind.STRUCT:
            raise DataError(
                f"{self.relation.name}: {path!r} lists objects. Name the member that holds "
                f"the document's id, as in {path}[].id"
            )
        is_ready = field.kind is Kind.LIST and element.sql == self.dialect.quote("item")
        if is_ready and element.kind is Kind.TEXT:
            return field, array
        return field, self.dialect.transform(array, element.as_text())

    def _parsed(self, field: Field, member: str, separator: str | None) -> str:
        d, text = self.dialect, field.as_text()
        if separator:
            return d.split(text, d.literal(separator))
        opening = r"^\[" if member else r"^\[\s*[^{\s]"
        return f"CASE WHEN {d.matches(text, d.literal(opening))} THEN {d.json_list(text)} END"

    def _elements(self, array: str) -> Fields:
        """The fields of an array's elements, in SQL that suits the body of a lambda."""
        first = f"(SELECT {self.dialect.element(array, 1)} AS item FROM {self.relation.sql}) AS t"
        return Fields(self.engine, replace(self.relation, sql=first))

    def _descend(self, field: Field, rest: str) -> Field | None:
        d = self.dialect
        if not rest:
            return field
        if named := re.fullmatch(r"\[(.+)\]", rest):
            return self._named_value(field, named[1])
        if field.kind is Kind.TEXT and re.fullmatch(r"""(\.[^.'"\\]+)+""", rest):
            path = "$" + "".join(map(d.json_key, rest[1:].split(".")))
            return replace(field, sql=d.json_field(field.sql, d.literal(path)))
        if field.kind is Kind.MAP:
            value = d.lookup(field.sql, d.literal(rest[1:]))
            [kind] = self.engine.describe(f"SELECT {value} FROM {self.relation.sql}").values()
            return self._field(rest, value, kind)
        if field.kind is Kind.STRUCT:
            parent = f"(SELECT {field.sql} AS parent FROM {self.relation.sql}) AS t"
            types = self.engine.describe(f"SELECT {d.members('t.parent')} FROM {parent}")
            members = (self._field(n, f"({field.sql}).{d.quote(n)}", t) for n, t in types.items())
            for member, deeper in _starting(members, rest[1:]):
                return self._descend(member, deeper)
        return None

    def _named_value(self, field: Field, name: str) -> Field | None:
        if field.kind not in (Kind.LIST, Kind.TEXT):
            return None
        d = self.dialect
        array = field.sql if field.kind is Kind.LIST else d.json_list(field.sql)
        elements = self._elements(array)
        key, value = elements.find("item.name", "item.key"), elements.find("item.value")
        if key is None or value is None:
            return None
        chosen = d.filter(array, f"{key.sql} = {d.literal(name)}")
        return replace(value, sql=d.element(d.transform(chosen, value.sql), 1))

    def _field(self, name: str, sql: str, type_name: str) -> Field:
        return Field.typed(self.dialect, self.relation.name, name, sql, type_name)


def _starting(fields: Iterable[Field], path: str) -> Iterator[tuple[Field, str]]:
    """Yield the fields whose name begins a path, longest first, each with what remains of it."""
    by_name = {field.name: field for field in fields}
    ends = [found.start() for found in re.finditer(r"[.\[]|$", path)]
    for end in reversed(ends):
        if (name := find_column(by_name, path[:end])) is not None:
            yield by_name[name], path[end:]
