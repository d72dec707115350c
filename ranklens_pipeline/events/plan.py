"""The whole join as steps of SQL, fitted to the columns that the inputs have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

from ranklens_pipeline.config.events import JoinSettings
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events.casts import SCALARS
from ranklens_pipeline.events.fields import Fields, Relation
from ranklens_pipeline.events.schemas import RESERVED, segment_names
from ranklens_pipeline.events.streams import Stream
from ranklens_pipeline.events.templates import render_steps
from ranklens_pipeline.events.times import LATEST, Period, microseconds
from ranklens_pipeline.storage.engines import Engine, Step
from ranklens_pipeline.storage.engines.dialects import Dialect

LONGEST_LIST = 10_000
N_SAMPLES = 5


@dataclass(frozen=True)
class Reach:
    """The events that one day's join depends on."""

    day: Period
    shows: Period
    feedback: Period

    @classmethod
    def of(cls, day: date, settings: JoinSettings) -> Self:
        period, horizon = Period.of_day(day, settings.zone), settings.reach
        early = horizon if settings.window is None else timedelta(0)
        # The day's feedback may belong to a show a horizon away, which is a duplicate if there
        # was another a horizon before that.
        shows = period.widened(2 * horizon, horizon)
        return cls(period, shows, period.widened(early, settings.wait))


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`steps` end in impression_log, event_counts and dropped_rows."""

    steps: list[Step]
    segments: tuple[str, ...]


def plan_join(
    engine: Engine,
    settings: JoinSettings,
    shows: Sequence[Relation],
    feedback: Sequence[Relation] | None,
    *,
    segments: Sequence[str] | None,
    day: date | None = None,
) -> Plan:
    """Plan the join of one day, or of everything.

    Without `feedback`, `shows` are a ready-made log. Of `segments`, those that the shows have are
    carried; None carries every other column that describes a show.
    """
    is_log, reach = feedback is None, Reach.of(day, settings) if day else None
    streams = {
        relation: Stream(Fields(engine, relation), settings, is_log=is_log, daily=bool(day))
        for relation in (*shows, *(feedback or ()))
    }
    show_streams = [streams[relation] for relation in shows]
    feedback_streams = [streams[relation] for relation in (shows if feedback is None else feedback)]
    has_arrays = _have_arrays(show_streams)
    listings = [s for s in feedback_streams if s.lists_shows] if has_arrays else show_streams
    if segments is None:
        is_plain = settings.format == "plain"
        segments = _descriptive_columns(show_streams, has_arrays) if is_plain else []
    names = [name for name in segment_names(segments) if any(s.segment(name) for s in show_streams)]
    carried = ["query_id", "ranker", *(f"segment_{n}" for n in range(len(names)))]

    dialect, text = engine.dialect, engine.dialect.text_type
    show_period, feedback_period = (reach.shows, reach.feedback) if reach else (None, None)
    types = {"request_id": text, "doc_id": text, "event": text, "reward": "DOUBLE"}
    selects = [stream.feedback(feedback_period) for stream in feedback_streams]
    # An engine that scans cheaply reads the feedback twice.
    keep = dialect.scans_cheaply and any(stream.parses_feedback for stream in feedback_streams)
    steps = [Step("feedback_rows", _union(dialect, selects, types), keep=keep)]
    types = dict.fromkeys(["request_id", *carried], text)
    if has_arrays:
        steps += _show_steps(
            dialect,
            "show_rows",
            show_streams,
            lambda stream: stream.shows(names, show_period, alone=stream not in feedback_streams),
            types | {"items": dialect.text_array_type},
            wanted_by="feedback_rows",
        )
    if listings:
        steps += _show_steps(
            dialect,
            "item_rows",
            listings,
            lambda stream: stream.items(names, show_period),
            types | {"doc_id": text, "position": "INTEGER", "origin": text},
            wanted_by="show_rows" if has_arrays else "feedback_rows",
        )

    has_time = all(stream.time("time") for stream in show_streams)
    has_both_times = has_time and all(s.time("feedback_time") for s in feedback_streams)
    values = {
        "carried": ", ".join(carried),
        "carried_columns": carried,
        "segments": names,
        "has_arrays": has_arrays,
        "has_rows": bool(listings),
        "has_time": has_time,
        # In a log of events, the row of a click repeats a position, and is no second delivery.
        "has_duplicates": not is_log or all(stream.reward_column for stream in show_streams),
        "first_position": settings.first_position,
        "horizon": microseconds(settings.reach) if has_both_times or day else LATEST,
        "window": None if settings.window is None else microseconds(settings.window),
        "in_day": reach.day.condition if reach else lambda _: "true",
        "longest_list": LONGEST_LIST,
        "n_samples": N_SAMPLES,
    }
    for template in ("lists", "join", "account") if listings else ("join", "account"):
        steps += render_steps(template, dialect, **values)
    return Plan(steps=steps, segments=tuple(names))


def _show_steps(
    dialect: Dialect,
    name: str,
    streams: Sequence[Stream],
    select: Callable[[Stream], str],
    types: Mapping[str, str],
    *,
    wanted_by: str,
) -> list[Step]:
    """Files of other days are read once, for the few requests that this day also knows."""
    own = [stream for stream in streams if not stream.relation.is_other_day]
    others = [select(stream) for stream in streams if stream.relation.is_other_day]
    rows = _union(dialect, [select(stream) for stream in own], types)
    is_parsed = any(stream.parses_shows for stream in own)
    if not others:
        return [Step(name, rows, keep=is_parsed)]
    known = f"SELECT request_id FROM own_{name} UNION ALL SELECT request_id FROM {wanted_by}"
    related = f"SELECT * FROM ({_union(dialect, others, types)}) AS r WHERE request_id IN ({known})"
    return [
        Step(f"own_{name}", rows, keep=is_parsed),
        Step(f"other_{name}", related, keep=True),
        Step(name, f"SELECT * FROM own_{name} UNION ALL SELECT * FROM other_{name}"),
    ]


def _union(dialect: Dialect, selects: Sequence[str], types: Mapping[str, str]) -> str:
    """A stream without files has no rows, but still has its columns."""
    types = {**types, "ts": "BIGINT", "counted_at": "BIGINT", "problem": dialect.text_type}
    nulls = ", ".join(f"CAST(NULL AS {kind}) AS {column}" for column, kind in types.items())
    return "\nUNION ALL\n".join(selects) or f"SELECT {nulls} WHERE false"


def _have_arrays(shows: Sequence[Stream]) -> bool:
    examples = {stream.has_arrays: stream.relation.name for stream in shows}
    if len(examples) > 1:
        raise DataError(
            f"{examples[True]} has one row per show, but {examples[False]} has one row per "
            "document. Give all shows one shape."
        )
    return False not in examples


def _descriptive_columns(shows: Sequence[Stream], has_arrays: bool) -> list[str]:
    """Return the columns with no other role that hold one value for each show."""
    names: dict[str, str] = {}
    varying: set[str] = set()
    for stream in shows:
        columns = [
            column
            for column in stream.unclaimed_columns()
            if column.kind in SCALARS and column.name.isidentifier()
        ]
        names |= {column.name.lower(): column.name for column in columns}
        if columns and not has_arrays:
            varying |= {column.name.lower() for column in stream.varying(columns)}
    return [name for key, name in names.items() if key not in varying | RESERVED]
