"""Which days are closed, and what each of them needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial

from ranklens_pipeline.config.events import EventSettings, Table
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events.formats import FORMATS
from ranklens_pipeline.events.plan import Reach
from ranklens_pipeline.events.sources import Sources
from ranklens_pipeline.events.survey import QUARTER, Role, Survey, SurveyCache, Surveyor, path_dates
from ranklens_pipeline.events.times import Period, day_of, microseconds
from ranklens_pipeline.inputs.sources import expand, shown
from ranklens_pipeline.storage.engines import DuckDB, Engine
from ranklens_pipeline.storage.fingerprints import fingerprint

# A file may be named after the first day of its month.
_LONGEST_FILE = timedelta(days=32)


@dataclass(frozen=True, kw_only=True)
class DayFiles:
    """The files of one stream that one day reads.

    `own` hold rows of the day. So do `homed`, whose undated rows count on it too. `others` hold
    only rows of nearby days. `broken` maps each file that cannot be read to the reason.
    """

    own: tuple[str, ...]
    homed: tuple[str, ...]
    others: tuple[str, ...]
    broken: Mapping[str, str]

    @property
    def groups(self) -> tuple[tuple[str, ...], ...]:
        return self.own, self.homed, self.others, tuple(self.broken)


@dataclass(frozen=True, kw_only=True)
class StreamInputs:
    """What a day reads of one stream: `files`, or else rows of a table with this `checksum`.

    `n_undated` of `n_rows` have no readable time, in the table or in the day's own files.
    """

    files: DayFiles | None = None
    checksum: str = ""
    n_undated: int
    n_rows: int


@dataclass(frozen=True)
class DayInputs:
    """A day's result can change only when the contents of `files`, or `token`, do."""

    streams: Mapping[Role, StreamInputs]

    @property
    def files(self) -> tuple[str, ...]:
        groups = (group for s in self.streams.values() if s.files for group in s.files.groups)
        return tuple(sorted({path for group in groups for path in group}))

    @property
    def token(self) -> str:
        parts = (
            s.checksum or [*map(len, s.files.groups if s.files else ())]
            for s in self.streams.values()
        )
        return fingerprint(list(parts))


def closed_days(settings: EventSettings, now: datetime) -> list[date]:
    """Return the last `lookback` days whose window has closed, between `start` and `end`."""
    last = day_of(microseconds(now) - microseconds(settings.wait), settings.zone) - timedelta(
        days=1
    )
    last = min(last, settings.end or last)
    n_days = min(settings.lookback, (last - settings.start).days + 1)
    return [last - timedelta(days=back) for back in reversed(range(n_days))]


def sources_of(settings: EventSettings) -> dict[Role, Table | tuple[str, ...]]:
    """A format that mixes shows and feedback needs only one source."""
    if settings.log:
        return {"log": settings.log}
    assert settings.shows is not None
    return {"shows": settings.shows, "feedback": settings.feedback or settings.shows}


def day_inputs(
    engine: Engine,
    settings: EventSettings,
    days: Iterable[date],
    *,
    segments: Sequence[str] = (),
    cache: SurveyCache | None = None,
) -> dict[date, DayInputs]:
    """Find what each day needs. With a `cache`, a file is read only when it has changed."""
    reaches = {day: Reach.of(day, settings) for day in days}
    streams: dict[date, dict[Role, StreamInputs]] = {day: {} for day in reaches}
    for role, source in sources_of(settings).items() if reaches else ():
        holds_shows = role != "feedback" or FORMATS[settings.format].impression_event
        periods = {day: r.shows if holds_shows else r.feedback for day, r in reaches.items()}
        if isinstance(engine, DuckDB) and not isinstance(source, Table):
            found = _of_files(engine, settings, role, expand(source), periods, cache)
        else:
            found = _of_table(engine, settings, role, periods, [*segments, *settings.segments])
        for day, inputs in found.items():
            streams[day][role] = inputs
    return {day: DayInputs(inputs) for day, inputs in streams.items()}


def _of_files(
    engine: Engine,
    settings: EventSettings,
    role: Role,
    paths: Sequence[str],
    periods: Mapping[date, Period],
    cache: SurveyCache | None,
) -> dict[date, StreamInputs]:
    oldest = day_of(min(period.start for period in periods.values()), settings.zone) - _LONGEST_FILE
    context = role + settings.model_dump_json(include={"format", "columns", "clock_zone"})
    dates = path_dates(paths)
    surveys: dict[str, Survey] = {}
    errors: dict[str, str] = {}
    for path in paths:
        if (dates[path] or oldest) >= oldest:
            read = partial(Surveyor(engine, settings, role).file, path)
            try:
                surveys[path] = cache.get(path, context, read) if cache else read()
            except DataError as error:
                errors[path] = (
                    str(error) if shown(path) in str(error) else f"{shown(path)}: {error}"
                )
    homes = {p: s.main_day(settings.zone) or dates[p] for p, s in surveys.items() if s.n_undated}

    def of_day(day: date) -> StreamInputs:
        # A file that neither its contents nor its name can place may matter to any day.
        homed = tuple(path for path, home in homes.items() if home in (day, None))
        broken = {path: error for path, error in errors.items() if dates[path] in (day, None)}
        near = [
            p for p, found in surveys.items() if p not in homed and found.overlaps(periods[day])
        ]
        own = tuple(p for p in near if surveys[p].overlaps(Period.of_day(day, settings.zone)))
        others = tuple(path for path in near if path not in own)
        return StreamInputs(
            files=DayFiles(own=own, homed=homed, others=others, broken=broken),
            n_undated=sum(surveys[path].n_undated for path in own + homed),
            n_rows=sum(surveys[path].n_rows for path in own + homed),
        )

    return {day: of_day(day) for day in periods}


def _of_table(
    engine: Engine,
    settings: EventSettings,
    role: Role,
    periods: Mapping[date, Period],
    segments: Sequence[str],
) -> dict[date, StreamInputs]:
    # Whole quarters are read, so a day's checksum does not depend on which other days are asked.
    quarters = {
        day: range(period.start - period.start % QUARTER, period.end, QUARTER)
        for day, period in periods.items()
    }
    span = Period(
        min(q[0] for q in quarters.values()), max(q[-1] for q in quarters.values()) + QUARTER
    )
    with Sources.for_join(engine, settings) as sources:
        [relation] = sources.open(sources_of(settings)[role], role)
        surveyor = Surveyor(engine, settings, role)
        sums = surveyor.checksums(relation, segments, span)
        n_undated, n_rows = surveyor.undated_rows(relation)
    # Every day fails while too many rows have no day, and is built again once they are mended.
    is_sound = n_undated <= settings.limits.dropped * n_rows
    return {
        day: StreamInputs(
            checksum=fingerprint([is_sound, [sums.get(start) for start in starts]]),
            n_undated=n_undated,
            n_rows=n_rows,
        )
        for day, starts in quarters.items()
    }
