"""Which times a file or table holds, so that each day reads only what it needs.

Contents decide, not names: a late event sits in the file of the day on which it arrived.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import Literal

from ranklens_pipeline.config.events import JoinSettings
from ranklens_pipeline.events.fields import Fields, Relation
from ranklens_pipeline.events.formats import key_names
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
    """A folder of surveys, found by the `digest` of a file's contents."""

    folder: Path
    digest: Callable[[str], str]

    def get(self, path: str, context: str, make: Callable[[], Survey]) -> Survey:
        digest = self.digest(path)
        entry = self.folder / f"{fingerprint([digest, context, code_version()])}.json"
        with suppress(OSError, ValueError, TypeError):
            return Survey(**json.loads(entry.read_bytes()))
        survey = make()
        if self.digest(path) == digest:
            with suppress(OSError):  # Losing the cache costs time and nothing else.
                write_text(entry, json.dumps(asdict(survey)))
        return survey


def path_date(path: str) -> date | None:
    """Return the last date in a path, such as 2026-09-01, 2026/09/01 or year=2026/month=9/day=1."""
    for found in reversed(list(_PATH_DATE.finditer(path))):
        with suppress(ValueError):
            return date(*(int(part) for part in found.groups() if part and part.isdigit()))
    return None


def survey_file(engine: Engine, settings: JoinSettings, role: Role, path: str) -> Survey:
    """Read the times of one file."""
    counts: dict[int | None, int] = {}
    with Sources(engine, key_names(settings)) as sources:
        for relation in sources.files({path: None}):
            rows = _rows(engine, settings, role, relation, (), None)
            found = engine.run(
                f"SELECT {_QUARTER_SQL}, count(*) FROM ({rows}) AS r GROUP BY 1 ORDER BY 1"
            )
            counts = dict(zip(*(column.to_pylist() for column in found), strict=True))
    quarters = [[start, n] for start, n in counts.items() if start is not None]
    return Survey(quarters=quarters, n_undated=counts.get(None, 0))


def checksums(
    engine: Engine,
    settings: JoinSettings,
    role: Role,
    relation: Relation,
    segments: Sequence[str],
    period: Period,
) -> dict[int, str]:
    """Return, for each quarter of an hour, text that changes whenever its rows do."""
    d = engine.dialect
    rows = _rows(engine, settings, role, relation, segments, period, whole=True)
    found = engine.run(
        f"SELECT {_QUARTER_SQL} AS q, count(*) AS n, {d.checksum('content')} AS c FROM ({rows}) AS r GROUP BY 1"
    )
    return {row["q"]: f"{row['n']}:{row['c']}" for row in found.to_pylist()}


def undated_rows(
    engine: Engine, settings: JoinSettings, role: Role, relation: Relation
) -> tuple[int, int]:
    """Return how many of a table's rows have no readable time, and how many it has in all."""
    rows = _rows(engine, settings, role, relation, (), None)
    [found] = engine.run(f"SELECT count(ts) AS dated, count(*) AS n FROM ({rows}) AS r").to_pylist()
    return found["n"] - found["dated"], found["n"]


def _rows(
    engine: Engine,
    settings: JoinSettings,
    role: Role,
    relation: Relation,
    segments: Sequence[str],
    period: Period | None,
    *,
    whole: bool = False,
) -> str:
    """The rows as the join reads them: their `ts` and, if `whole`, their `content` as text."""
    d = engine.dialect
    stream = Stream(Fields(engine, relation), settings, is_log=role == "log", daily=True)
    selects = []
    if role != "feedback":
        selects.append(
            stream.shows(segments, period, alone=False)
            if stream.has_arrays
            else stream.items(segments, period)
        )
    if role == "feedback" or (whole and role == "log"):
        selects.append(stream.feedback(period))
    if whole and role == "feedback" and stream.lists_shows:
        selects.append(stream.items(segments, period))
    if not whole:
        return selects[0]

    def content(select: str) -> str:
        texts = (
            d.join(d.transform(name, "coalesce(item, '')"), "','")
            if name == "items"
            else f"CAST({name} AS {d.text_type})"
            for name in engine.describe(f"SELECT * FROM ({select}) AS r")
        )
        cells = ", ".join(f"coalesce({text}, '')" for text in texts)
        return f"SELECT ts, concat_ws('|', {cells}) AS content FROM ({select}) AS r"

    return " UNION ALL ".join(map(content, selects))
