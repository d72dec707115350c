"""The SQL that reads a column of any type as text, a number or a time.

Every expression gives NULL for a value that it cannot read: a bad row is counted, never fatal.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events.times import LATEST, Period, moment_of
from ranklens_pipeline.storage.engines.dialects import Dialect, Kind

SCALARS = frozenset(Kind) - {Kind.LIST, Kind.STRUCT, Kind.MAP}

# Only year-first dates are read: 01/02/2026 is a different day in different countries.
_DATE = "[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}"
_MINUTE = "[Tt ][0-9]{1,2}:[0-9]{2}"
_SECOND = ":[0-9]{2}([.][0-9]+)?"
_PADDED_MINUTE = "[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ][0-9]{2}:[0-9]{2}"
_OFFSET = " ?([Zz]|UTC|[+-][0-9]{2}(:?[0-9]{2})?)"
_EPOCH = "[0-9]+([.][0-9]+)?"
_TO_COMMON_SPELLING = {"UTC": "Z", "T": " ", "/": "-", " Z": "Z", " +": "+", " -": "-"}


@dataclass(frozen=True)
class Field:
    """A column, or something nested in one. `name` and `source` are for messages."""

    dialect: Dialect
    source: str
    name: str
    sql: str
    kind: Kind

    @classmethod
    def typed(cls, dialect: Dialect, source: str, name: str, sql: str, type_name: str) -> Self:
        """Types with no reading of their own, such as UUID and enums, are read as text."""
        kind = Kind.of(type_name)
        if kind is Kind.OTHER:
            sql, kind = f"CAST({sql} AS {dialect.text_type})", Kind.TEXT
        return cls(dialect, source, name, sql, kind)

    @property
    def is_column(self) -> bool:
        """Whether the SQL is a bare name, which costs nothing to repeat."""
        return "(" not in self.sql

    def as_text(self) -> str:
        """An id or a label. Blank is NULL, and a typed 7.0 is `7`."""
        self.expect(SCALARS, "one value per row")
        value, text_type = self.sql, self.dialect.text_type
        if self.kind is Kind.TEXT:
            return self.dialect.trimmed(value) if self.is_column else f"nullif(trim({value}), '')"
        if self.kind is Kind.FRACTION:
            return (
                f"CASE WHEN {value} = floor({value}) OR {value} <> {value}"
                f" THEN CAST(TRY_CAST({value} AS DECIMAL(38, 0)) AS {text_type})"
                f" ELSE {self.dialect.fraction_text(value)} END"
            )
        return f"CAST({value} AS {text_type})"

    def as_number(self) -> str:
        """A DOUBLE. True and false are 1 and 0."""
        self.expect(SCALARS - {Kind.INSTANT, Kind.CLOCK}, "numbers")
        if self.kind is not Kind.TEXT:
            return f"CAST({self.sql} AS DOUBLE)"
        text = f"trim({self.sql})"
        truth = f"CASE lower({text}) WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0 END"
        return f"coalesce(TRY_CAST({text} AS DOUBLE), {truth})"

    def as_instant(self, clock_zone: str) -> str:
        """Microseconds since 1970. A time without an offset was read off a clock in the zone."""
        self.expect(SCALARS - {Kind.BOOLEAN}, "times")
        d = self.dialect
        zone = d.literal(clock_zone)
        if self.kind is Kind.INSTANT:
            return d.instant(self.sql)
        if self.kind is Kind.CLOCK:
            return d.clock_instant(f"CAST({self.sql} AS {d.clock_type})", zone)
        epoch = _from_epoch(f"TRY_CAST({self.sql} AS DOUBLE)")
        if self.kind is not Kind.TEXT:
            return epoch
        iso = f"upper(trim({self.sql}))"
        for old, new in _TO_COMMON_SPELLING.items():
            iso = f"replace({iso}, '{old}', '{new}')"
        clock = f"TRY_CAST({iso} AS {d.clock_type})"
        with_seconds = f"concat(substr({iso}, 1, 16), ':00', substr({iso}, 17))"
        readings = {
            _DATE + _MINUTE + _SECOND + _OFFSET: d.instant(d.parse_instant(iso)),
            f"{_DATE}({_MINUTE}({_SECOND})?)?": d.clock_instant(clock, zone),
            _EPOCH: epoch,
            # Spark reads an offset only after seconds.
            _PADDED_MINUTE + _OFFSET: d.instant(d.parse_instant(with_seconds)),
        }
        cases = (
            f"WHEN {d.matches(self.sql, d.literal(f'^ *{pattern} *$'))} THEN {reading}"
            for pattern, reading in readings.items()
        )
        return f"CASE {' '.join(cases)} END"

    def near(self, period: Period) -> str:
        """A loose condition on the bare column, from which an engine can prune partitions."""
        if self.kind not in (Kind.INSTANT, Kind.CLOCK):
            return "true"
        loose = period.widened(timedelta(days=1), timedelta(days=1))
        start, end = (
            f"TIMESTAMP '{moment_of(t):%Y-%m-%d %H:%M:%S}'" for t in (loose.start, loose.end)
        )
        return f"{self.sql} BETWEEN {start} AND {end}"

    def expect(self, kinds: frozenset[Kind] | set[Kind], wanted: str) -> None:
        if self.kind not in kinds:
            raise DataError(
                f"{self.source}: the column {self.name!r} should hold {wanted}, "
                f"but its type is {self.kind.name.lower()}."
            )


def _from_epoch(number: str) -> str:
    """Since March 1973, seconds, milliseconds, microseconds and nanoseconds differ in size."""
    scale = (
        f"CASE WHEN {number} < 1e11 THEN 1e6 WHEN {number} < 1e14 THEN 1e3"
        f" WHEN {number} < 1e17 THEN 1e0 ELSE 1e-3 END"
    )
    instant = f"CAST(round({number} * {scale}) AS BIGINT)"
    return f"CASE WHEN {number} BETWEEN 0 AND {LATEST}e3 THEN {instant} END"
