"""The whole join as steps of SQL, fitted to the columns that the inputs have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from ranklens_pipeline.config.events import JoinSettings
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events.casts import SCALARS
from ranklens_pipeline.events.fields import Fields, Relation
from ranklens_pipeline.events.formats import FORMATS
from ranklens_pipeline.events.schemas import RESERVED, segment_names
from ranklens_pipeline.events.streams import Stream
from ranklens_pipeline.events.templates import render_steps
from ranklens_pipeline.events.times import LATEST, Period, microseconds
from ranklens_pipeline.storage.engines import Engine, Step

LONGEST_LIST = 10_000
N_SAMPLES = 5


@dataclass(frozen=True)
class Reach:
    """The events that one day's join depends on."""

    day: Period
    shows: Period
    feedback: Period

    @classmethod
    def of(cls, day: date, settings: JoinSettings) -> "Reach":
        period, horizon = Period.of_day(day, settings.zone), settings.reach
        # Feedback belongs to a show up to a horizon away, which another may make a duplicate.
        shows = period.widened(2 * horizon, horizon)
        early = horizon if settings.window is None else timedelta(0)
        lists_come_as_feedback = FORMATS[settings.format].impression_event is not None
        return cls(
            period, shows, shows if lists_come_as_feedback else period.widened(early, settings.wait)
        )


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`steps` end in impression_log, event_counts and dropped_rows."""

    steps: list[Step]
    segments: tuple[str, ...]
    repeats_are_events: bool
    """In a log of events, a click's row repeats a position and is no second delivery."""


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
    if segments is None:
        segments = _descriptive_columns(show_streams, settings, has_arrays)
    segments = [n for n in segment_names(segments) if any(s.segment(n) for s in show_streams)]

    text, dialect = engine.dialect.text_type, engine.dialect
    carried = ["query_id", "ranker", *(f"segment_{n}" for n in range(len(segments)))]
    show_types = dict.fromkeys(["request_id", *carried], text)
    show_period = reach.shows if reach else None
    item_streams = [] if has_arrays else show_streams
    if FORMATS[settings.format].impression_event:
        item_streams = feedback_streams

    def union(name: str, selects: list[str], types: Mapping[str, str], keep: bool) -> Step:
        types = {**types, "ts": "BIGINT", "counted_at": "BIGINT", "problem": text}
        nulls = ", ".join(f"CAST(NULL AS {kind}) AS {column}" for column, kind in types.items())
        return Step(name, "\nUNION ALL\n".join(selects) or f"SELECT {nulls} WHERE false", keep)

    steps = []
    if has_arrays:
        selects = [
            s.shows(segments, show_period, alone=s not in feedback_streams) for s in show_streams
        ]
        types = show_types | {"items": dialect.text_array_type}
        steps.append(union("show_rows", selects, types, any(s.is_parsed for s in show_streams)))
    if item_streams:
        selects = [stream.items(segments, show_period) for stream in item_streams]
        steps.append(union("item_rows", selects, {}, any(s.is_parsed for s in item_streams)))
    selects = [stream.feedback(reach.feedback if reach else None) for stream in feedback_streams]
    types = {"request_id": text, "doc_id": text, "event": text, "reward": "DOUBLE"}
    steps.append(union("feedback_rows", selects, types, keep=False))

    has_time = all(stream.time("time") for stream in show_streams)
    can_compare_times = has_time and all(s.time("feedback_time") for s in feedback_streams)
    values = {
        "carried": ", ".join(carried),
        "carried_columns": carried,
        "segments": segments,
        "has_arrays": has_arrays,
        "has_rows": bool(item_streams),
        "has_time": has_time,
        "first_position": settings.first_position,
        "horizon": microseconds(settings.reach) if can_compare_times or day else LATEST,
        "window": None if settings.window is None else microseconds(settings.window),
        "in_day": reach.day.condition if reach else lambda _: "true",
        "longest_list": LONGEST_LIST,
        "n_samples": N_SAMPLES,
    }
    for template in ("lists", "join") if item_streams else ("join",):
        steps += render_steps(template, dialect, **values)
    has_events = is_log and not all(stream.reward_column for stream in show_streams)
    return Plan(steps=steps, segments=tuple(segments), repeats_are_events=has_events)


def _have_arrays(shows: Sequence[Stream]) -> bool:
    examples = {stream.has_arrays: stream.relation.name for stream in shows}
    if len(examples) > 1:
        raise DataError(
            f"{examples[True]} has one row per show, but {examples[False]} has one row per "
            "document. Give all shows one shape."
        )
    return False not in examples


def _descriptive_columns(
    shows: Sequence[Stream], settings: JoinSettings, has_arrays: bool
) -> list[str]:
    """Return the columns with no other role that hold one value for each show."""
    if settings.format != "plain":
        return []
    names: dict[str, str] = {}
    varying: set[str] = set()
    for stream in shows:
        columns = [
            column
            for column in stream.unclaimed_columns()
            if column.kind in SCALARS and column.name.strip().isidentifier()
        ]
        names |= {column.name.strip().lower(): column.name.strip() for column in columns}
        if columns and not has_arrays:
            varying |= {column.name.strip().lower() for column in stream.varying(columns)}
    return [name for key, name in names.items() if key not in varying | RESERVED]
