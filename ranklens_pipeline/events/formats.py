"""Where each event format keeps what the join needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ranklens_pipeline.config.events import EventColumns
from ranklens_pipeline.events.fields import Fields

Names = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class Format:
    """`names` lists the paths to try for each role of `EventColumns`.

    A format that mixes shows and feedback has `kind`, which gives SQL for 'show', 'feedback',
    'other', or NULL when a row is too damaged to tell.
    """

    names: Names
    segment_paths: tuple[str, ...] = ("{}",)
    kind: Callable[[Fields], str] | None = None
    impression_event: str | None = None
    """The event type that says what was shown, where a show does not."""

    def renamed(self, columns: EventColumns) -> Names:
        """A new name for a column of the shows is tried first in the feedback too."""
        given = {role: (name,) for role, name in columns if name}
        names = {**self.names, **given}
        for role in ("request", "doc", "time"):
            usual = self.names.get(f"feedback_{role}") or self.names[role]
            names[f"feedback_{role}"] = given.get(f"feedback_{role}") or given.get(role, ()) + usual
        return names


def _has_any(fields: Fields, *paths: str) -> str:
    present = [f"{field.sql} IS NOT NULL" for field in map(fields.find, paths) if field]
    return " OR ".join(present) or "false"


def _ubi_kind(fields: Fields) -> str:
    return (
        f"CASE WHEN {_has_any(fields, 'action_name', 'event_attributes')} THEN 'feedback'"
        f" WHEN {_has_any(fields, 'query_id', 'user_query')} THEN 'show'"
        # The line that a bulk export puts before each document.
        f" WHEN {_has_any(fields, 'index', 'create')} THEN 'other' END"
    )


def _metarank_kind(fields: Fields) -> str:
    if not (event := fields.find("event")):
        raise fields.missing("event", "event")
    return (
        f"CASE lower({event.as_text()}) WHEN 'ranking' THEN 'show' WHEN 'interaction' THEN"
        " 'feedback' WHEN 'item' THEN 'other' WHEN 'user' THEN 'other' END"
    )


_PLAIN: Names = {
    "request": ("request_id",),
    "query": ("query_id",),
    "items": ("items",),
    "doc": ("doc_id",),
    "position": ("position",),
    "time": ("ts", "timestamp", "shown_at"),
    "ranker": ("ranker",),
    "event": ("event",),
    "reward": ("reward",),
}
_ORDINAL = "event_attributes.position.ordinal"

LOG = Format(names={**_PLAIN, "request": ("impression_id", "request_id")})
FORMATS = {
    "plain": Format(names=_PLAIN),
    "ubi": Format(
        names={
            **_PLAIN,
            "request": ("query_id",),
            "query": ("user_query",),
            "items": ("query_response_hit_ids",),
            "doc": ("event_attributes.object.object_id",),
            "position": (f"{_ORDINAL}.index", _ORDINAL),
            "event": ("action_name",),
            "origin": ("application",),
        },
        segment_paths=("{}", "query_attributes.{}"),
        kind=_ubi_kind,
        impression_event="impression",
    ),
    "metarank": Format(
        names={
            **_PLAIN,
            "request": ("id",),
            "query": ("fields[query]",),
            "items": ("items[].id",),
            "doc": ("item",),
            "event": ("type",),
            "feedback_request": ("ranking",),
        },
        segment_paths=("{}", "fields[{}]"),
        kind=_metarank_kind,
    ),
}
