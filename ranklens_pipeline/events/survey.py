"""Which times a file or table holds, so that each day reads only what it needs.

Contents decide, not names: a late event sits in the file of the day on which it arrived.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import Literal

from ranklens_pipeline.config.events import JoinSettings
from ranklens_pipeline.events.fields import Fields, Relation
from ranklens_pipeline.events.sources import Sources
from ranklens_pipeline.events.streams import Stream
from ranklens_pipeline.events.times import Period, day_of
from ranklens_pipeline.files import write_text
from ranklens_pipeline.storage.engines import Engine
from ranklens_pipeline.storage.fingerprints import code_version, fingerprint

Role = Literal["shows", "feedback", "log"]

# Every zone's days begin on a quarter of an hour.
QUARTER = 15 * 60 * 10**6
_QUARTER_SQL = f"ts - ts % {QUARTER}"
_PATH_DATE = re.compile(
    r"(?<![0-9a-f])(20\d\d)([-_/.]?)(\d\d)\2(\d\d)(?![a-f]|\d(?!\d))"
    r"|year=(20\d\d)/month=(\d\d?)/day=(\d\d?)"
)


@dataclass(frozen=True, kw_only=True)
class Survey:
    """`quarters` holds the start of each quarter of an hour that has rows, and their number."""

    quarters: Sequence[Sequence[int]]
    n_undated: int

    @property
    def n_rows(self) -> int:
        return self.n_undated + sum(n for _, n in self.quarters)

    def overlaps(self, period: Period) -> bool:
        return any(period.start - QUARTER < start < period.end for start, _ in self.quarters)

    def main_day(self, zone: str) -> date | None:
        rows: Counter[date] = Counter()
        for start, n in self.quarters:
            rows[day_of(start, zone)] += n
        return max(rows, key=rows.__getitem__, default=None)


@dataclass(frozen=True)
class SurveyCache:
    """A folder of surveys, found by a file's `digest` and by its path, which may add columns."""

    folder: Path
    digest: Callable[[str], str]

    def get(self, path: str, context: str, make: Callable[[], Survey]) -> Survey:
        digest = self.digest(path)
        entry = self.folder / f"{fingerprint([path, digest, context, code_version()])}.json"
        with suppress(OSError, ValueError, TypeError):
            return Survey(**json.loads(entry.read_bytes()))
        survey = make()
        if self.digest(path) == digest:
            with suppress(OSError):  # Losing the cache costs time and nothing else.
                write_text(entry, json.dumps(asdict(survey)))
        return survey


def path_dates(paths: Sequence[str]) -> dict[str, date | None]:
    """Return each path's last date, such as 2026-09-01, 2026/09/01 or year=2026/month=9/day=1.

    A date that all the paths share, such as that of an export's folder, says nothing of any one.
    """
    dates = {path: list(_dates_in(path)) for path in paths}
    shared = set.intersection(*map(set, dates.values()))
    return {
        path: next((day for day in reversed(found) if day not in shared), None)
        for path, found in dates.items()
    }


def _dates_in(path: str) -> Iterator[date]:
    for found in _PATH_DATE.finditer(path):
        with suppress(ValueError):
            yield date(*(int(part) for part in found.groups() if part and part.isdigit()))


@dataclass(frozen=True)
class Surveyor:
    """Looks at one stream through the same queries as the join, so both see the same rows."""

    engine: Engine
    settings: JoinSettings
    role: Role

    def file(self, path: str) -> Survey:
        """Read the times of one file."""
        counts: dict[int | None, int] = {}
        with Sources.for_join(self.engine, self.settings) as sources:
            for relation in sources.files([path]):
                rows = next(self._selects(relation))
                select = f"SELECT {_QUARTER_SQL} AS q, count(*) AS n FROM ({rows}) AS r GROUP BY 1"
                counts = {row["q"]: row["n"] for row in self.engine.run(select).to_pylist()}
        quarters = sorted([start, n] for start, n in counts.items() if start is not None)
        return Survey(quarters=quarters, n_undated=counts.get(None, 0))

    def undated_rows(self, table: Relation) -> tuple[int, int]:
        """Return how many rows have no readable time, and how many there are in all."""
        select = (
            f"SELECT count(ts) AS dated, count(*) AS n FROM ({next(self._selects(table))}) AS r"
        )
        [found] = self.engine.run(select).to_pylist()
        return found["n"] - found["dated"], found["n"]

    def checksums(self, table: Relation, segments: Sequence[str], period: Period) -> dict[int, str]:
        """Return, for each quarter of an hour, text that changes whenever its rows do."""
        rows = " UNION ALL ".join(map(self._as_text, self._selects(table, segments, period)))
        sums = f"count(*) AS n, {self.engine.dialect.checksum('line')} AS c"
        found = self.engine.run(f"SELECT {_QUARTER_SQL} AS q, {sums} FROM ({rows}) AS r GROUP BY 1")
        return {row["q"]: f"{row['n']}:{row['c']}" for row in found.to_pylist()}

    def _selects(
        self, relation: Relation, segments: Sequence[str] = (), period: Period | None = None
    ) -> Iterator[str]:
        """Yield each query by which the join reads a relation. The first gives all its rows."""
        fields = Fields(self.engine, relation)
        stream = Stream(fields, self.settings, is_log=self.role == "log", daily=True)
        if self.role == "shows" and stream.has_arrays:
            yield stream.shows(segments, period, alone=False)
        elif self.role != "feedback":
            yield stream.items(segments, period)
        if self.role != "shows":
            yield stream.feedback(period)
        if self.role == "feedback" and stream.lists_shows:
            yield stream.items(segments, period)

    def _as_text(self, select: str) -> str:
        d = self.engine.dialect
        items = d.join(d.transform("items", "coalesce(item, '')"), "','")
        cells = ", ".join(
            f"coalesce({items if name == 'items' else f'CAST({name} AS {d.text_type})'}, '')"
            for name in self.engine.describe(f"SELECT * FROM ({select}) AS r")
        )
        return f"SELECT ts, concat_ws('|', {cells}) AS line FROM ({select}) AS r"
