"""Which days are closed, and what each of them needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import partial

from ranklens_pipeline.config.events import EventSettings, Table
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events import survey
from ranklens_pipeline.events.plan import Reach
from ranklens_pipeline.events.formats import key_names
from ranklens_pipeline.events.sources import Sources
from ranklens_pipeline.events.survey import QUARTER, Role, Survey, SurveyCache
from ranklens_pipeline.events.times import Period, day_of, microseconds
from ranklens_pipeline.inputs.sources import expand
from ranklens_pipeline.storage.engines import DuckDB, Engine
from ranklens_pipeline.storage.fingerprints import fingerprint

# A file may be named after the first day of its month.
_LONGEST_FILE = timedelta(days=32)


@dataclass(frozen=True, kw_only=True)
class StreamInputs:
    """What one day reads of one stream.

    `files` maps each file to whether its undated rows are counted on this day. It is None where
    the engine reads the whole source, for which `checksum` then stands.
    """

    files: Mapping[str, bool] | None = None
    checksum: str = ""
    n_undated: int = 0
    n_rows: int = 0
    errors: tuple[str, ...] = ()


@dataclass(frozen=True)
class DayInputs:
    """A day's result can change only when the contents of `files`, or `token`, do."""

    streams: Mapping[Role, StreamInputs] = field(default_factory=dict)

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(sorted({path for s in self.streams.values() for path in s.files or ()}))

    @property
    def token(self) -> str:
        return fingerprint(
            [
                [role, list((s.files or {}).values()), s.checksum, s.errors]
                for role, s in self.streams.items()
            ]
        )


def closed_days(settings: EventSettings, now: datetime) -> list[date]:
    """Return the last `lookback` days whose window has closed, between `start` and `end`."""
    last = day_of(microseconds(now - settings.wait), settings.zone) - timedelta(days=1)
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
        periods = {d: r.feedback if role == "feedback" else r.shows for d, r in reaches.items()}
        if isinstance(engine, DuckDB) and not isinstance(source, Table):
            found = _of_files(engine, settings, role, expand(source), periods, cache)
        else:
            found = _of_table(engine, settings, role, periods, segments)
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
    dates = _own_dates(paths)
    surveys: dict[str, Survey] = {}
    errors: dict[str, str] = {}
    for path in paths:
        if (dates[path] or oldest) >= oldest:
            read = partial(survey.survey_file, engine, settings, role, path)
            try:
                surveys[path] = cache.get(path, context, read) if cache else read()
            except DataError as error:
                errors[path] = str(error) if path in str(error) else f"{path}: {error}"
    homes = {
        path: found.main_day(settings.zone) or dates[path]
        for path, found in surveys.items()
        if found.n_undated
    }

    def of_day(day: date) -> StreamInputs:
        # A file that cannot be placed by its contents or by its name may matter to any day.
        own = [
            path
            for path, found in surveys.items()
            if found.overlaps(Period.of_day(day, settings.zone))
            or homes.get(path, date.min) in (day, None)
        ]
        needed = [p for p, found in surveys.items() if p in own or found.overlaps(periods[day])]
        broken = [path for path in errors if dates[path] in (day, None)]
        return StreamInputs(
            files={path: homes.get(path, date.min) in (day, None) for path in needed + broken},
            n_undated=sum(surveys[path].n_undated for path in own),
            n_rows=sum(surveys[path].n_rows for path in own),
            errors=tuple(errors[path] for path in broken),
        )

    return {day: of_day(day) for day in periods}


def _own_dates(paths: Sequence[str]) -> dict[str, date | None]:
    """A date that every path shares, such as that of an export's folder, says nothing of a file."""
    dates = {path: survey.path_date(path) for path in paths}
    return dates if len(set(dates.values())) > 1 else dict.fromkeys(paths)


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
    with Sources(engine, key_names(settings)) as sources:
        [relation] = sources.open(sources_of(settings)[role], role)
        sums = survey.checksums(
            engine, settings, role, relation, [*segments, *settings.segments], span
        )
        n_undated, n_rows = survey.undated_rows(engine, settings, role, relation)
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
