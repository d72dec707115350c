"""Building the query that types a relation's rows and says what is wrong with each."""

from dataclasses import replace

from ranklens_pipeline.events.casts import Field
from ranklens_pipeline.events.fields import Relation
from ranklens_pipeline.events.times import LATEST, Period
from ranklens_pipeline.storage.engines.dialects import Dialect


class Rows:
    """`columns` of the rows that meet `condition`, followed by three more.

    `ts` is an instant, `counted_at` is the instant whose day accounts for the row, and `problem`
    is NULL unless the row is malformed. A rule's `fails` is a condition on the typed columns.
    """

    def __init__(self, dialect: Dialect, relation: Relation, earliest: int) -> None:
        self.columns: dict[str, str] = {}
        self.condition = "true"
        self._is_time = f"instant BETWEEN {earliest} AND {LATEST}"
        self.has_no_time = f"NOT coalesce({self._is_time}, false)"
        self._dialect = dialect
        self._relation = relation
        self._source = relation.sql
        self._bound: dict[str, str] = {}
        self._cells: dict[str, str] = {}
        self._problems: list[str] = []

    def bind(self, sql: str) -> str:
        """Return a name for an expression, so that engines plan and evaluate it only once."""
        if sql not in self._bound:
            self._bound[sql] = name = f"ranklens_{len(self._bound)}"
            self._source = f"(\n        SELECT *, {sql} AS {name} FROM {self._source}\n    ) AS t"
        return self._bound[sql]

    def bound(self, field: Field) -> Field:
        return field if field.is_column else replace(field, sql=self.bind(field.sql))

    def must_have(self, name: str, *, fails: str) -> None:
        message = self._dialect.literal(f"{self._relation.name}: {name} is empty")
        self._problems.append(f"WHEN {fails} THEN {message}")

    def must_read(self, field: Field, wanted: str, *, fails: str) -> None:
        """The message quotes the cell, which `fails` may name as `{cell}`."""
        alias = f"cell_{len(self._cells)}"
        self._cells[alias] = self.bound(field).sql
        cell = replace(field, sql=alias).as_text()
        before = self._dialect.literal(f"{self._relation.name}: {field.name} is '")
        after = self._dialect.literal(f"', which is not {wanted}")
        message = f"concat({before}, coalesce(substr({cell}, 1, 80), ''), {after})"
        self._problems.append(f"WHEN {fails.format(cell=cell)} THEN {message}")

    def select(self, instant: str, period: Period | None) -> str:
        """Return the query, for the rows that count within `period` if there is one."""
        typed = {**self.columns, **self._cells, "instant": instant}
        home = "NULL" if self._relation.home is None else self._relation.home
        counted_at = f"CASE WHEN {self._is_time} THEN instant ELSE {home} END"
        lines = [
            f"SELECT {', '.join(self.columns)},",
            f"    CASE WHEN {self._is_time} THEN instant END AS ts,",
            f"    {counted_at} AS counted_at,",
            "    CASE",
            *(f"        {problem}" for problem in self._problems),
            "    END AS problem",
            "FROM (",
            "    SELECT",
            ",\n".join(f"        {sql} AS {name}" for name, sql in typed.items()),
            f"    FROM {self._source}",
            f"    WHERE {self.condition}",
            ") AS typed",
            *([f"WHERE {period.condition(counted_at)}"] if period else []),
        ]
        return "\n".join(lines)
