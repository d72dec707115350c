"""The first step of the join: one relation's rows with the join's own names and types.

Each query has `ts` (an instant), `counted_at` (the instant whose day accounts for the row) and
`problem`, which is NULL unless the row is malformed.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

from ranklens_pipeline.config.events import JoinSettings
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events.casts import Field
from ranklens_pipeline.events.fields import Fields
from ranklens_pipeline.events.formats import FORMATS, LOG
from ranklens_pipeline.events.times import LATEST, Period
from ranklens_pipeline.inputs.columns import find_column
from ranklens_pipeline.segments import MISSING
from ranklens_pipeline.storage.engines.dialects import Kind

DEEPEST_POSITION = 1_000_000
_TIME_FORMS = "an ISO time such as 2026-09-01T12:00:00Z, or an epoch number"


class Stream:
    """A relation of shows, of feedback, of both, or of a ready-made log."""

    def __init__(
        self, fields: Fields, settings: JoinSettings, *, is_log: bool = False, daily: bool = False
    ) -> None:
        self.fields = fields
        self.relation = fields.relation
        self._dialect = fields.dialect
        self._settings = settings
        self._is_log = is_log
        self._format = LOG if is_log else FORMATS[settings.format]
        self._names = self._format.renamed(settings.columns)
        self._needs_time = daily or settings.window is not None
        self._null = f"CAST(NULL AS {self._dialect.text_type})"

    @cached_property
    def _list(self) -> tuple[Field, str] | None:
        [path] = self._names["items"]
        found = self.fields.id_list(path, self._settings.item_separator)
        if found is None and self._settings.columns.items:
            raise self.fields.missing(path, "items")
        return found

    @property
    def has_arrays(self) -> bool:
        """Whether each show is one row, as opposed to one row for each document."""
        if self._format.kind or self._is_log:
            return not self._is_log
        if self._list is None and not self._find("doc"):
            raise self.fields.missing("items", "items")
        return self._list is not None and not self._settings.columns.position

    @property
    def lists_shows(self) -> bool:
        """Whether some of the feedback says what was shown."""
        return self._format.impression_event is not None

    @property
    def is_parsed(self) -> bool:
        """Whether reading the shows means parsing text, which is worth doing only once."""
        fields = (self.time("time"), self._list[0] if self._list else None)
        return self.relation.is_text or any(f is not None and f.kind is Kind.TEXT for f in fields)

    def time(self, role: str) -> Field | None:
        return self._require(role) if self._needs_time else self._find(role)

    def segment(self, name: str) -> Field | None:
        return self.fields.find_filled(*(path.format(name) for path in self._format.segment_paths))

    def unclaimed_columns(self) -> list[Field]:
        """The columns that have no role in the join."""
        paths = [path for paths in self._names.values() for path in paths]
        return [column for column in self.fields.columns if not find_column([column.name], *paths)]

    def varying(self, columns: Sequence[Field]) -> list[Field]:
        """Those of the columns that differ between the rows of some show, as a price does."""
        time = self.time("time")
        differs = (
            f"min({c.as_text()}) <> max({c.as_text()}) AS c{n}" for n, c in enumerate(columns)
        )
        found = self.fields.engine.run(
            f"SELECT {', '.join(f'bool_or(c{n}) AS c{n}' for n in range(len(columns)))}"
            f" FROM (SELECT {', '.join(differs)} FROM {self.relation.sql}"
            f" GROUP BY {self._text('request')}{f', {time.sql}' if time else ''}) AS shows"
        )
        return [column for column, flag in zip(columns, found, strict=True) if flag[0].as_py()]

    def shows(self, segments: Sequence[str], period: Period | None, *, alone: bool) -> str:
        """One row per show. Rows of no known kind count here if the stream holds shows `alone`."""
        columns = self._show_columns(segments)
        columns["items"] = f"CAST(NULL AS {self._dialect.text_array_type})"
        problems = {}
        if self._list:
            field, columns["items"] = self._list
            if field.kind is Kind.TEXT:
                unread = f"{field.as_text()} IS NOT NULL AND {columns['items']} IS NULL"
                wanted = 'a list such as ["a", "b"]; for a|b, set the item separator'
                problems[unread] = self._unreadable(field, wanted)
        return self._select(columns, problems, period, self._kind_is("show", or_unknown=alone))

    def items(self, segments: Sequence[str], period: Period | None) -> str:
        """One row per shown document. A row with neither document nor position shows nothing."""
        event = self._format.impression_event
        columns = self._show_columns(segments)
        doc = self._text("doc")
        fields = [field for field in map(self.fields.find, self._names["position"]) if field]
        fields = [field for field in fields if field.kind is not Kind.STRUCT]
        if not fields and not event:
            raise self.fields.missing(self._names["position"][0], "position")
        number = f"coalesce({''.join(f'{f.as_number()}, ' for f in fields)}NULL, -1)"
        is_valid = f"{number} BETWEEN 0 AND {DEEPEST_POSITION} AND {number} = floor({number})"
        columns |= {
            "doc_id": doc,
            "position": f"CASE WHEN {is_valid} THEN CAST({number} AS INTEGER) END",
            "origin": f"coalesce({self._text('origin', required=False)}, '')",
        }
        if event:
            chosen = (
                f"lower({self._text('event')}) = '{event}' AND {doc} IS NOT NULL AND {is_valid}"
            )
            return self._select(columns, {}, period, chosen)
        problems = {
            f"{doc} IS NULL AND {fields[0].as_text()} IS NOT NULL": self._empty("doc"),
            f"{doc} IS NOT NULL AND NOT ({is_valid})": self._unreadable(fields[0], "a position"),
        }
        return self._select(columns, problems, period, "true")

    def feedback(self, period: Period | None) -> str:
        """One row per event. `reward` is NULL for a type that has none."""
        columns = {
            "request_id": self._text("feedback_request"),
            "doc_id": self._text("feedback_doc"),
        }
        problems = {f"{columns['doc_id']} IS NULL": self._empty("feedback_doc")}
        if reward := self.reward_column:
            number = reward.as_number()
            is_valid = f"coalesce({number} BETWEEN 0 AND 1e100, false)"
            columns |= {"event": "'reward'", "reward": number}
            problems[f"NOT {is_valid}"] = self._unreadable(reward, "a number from 0 up")
            chosen = f"coalesce({number} <> 0, {columns['doc_id']} IS NOT NULL)"
            return self._select(columns, problems, period, chosen, prefix="feedback_")
        event = self._text("event")
        rewards = " ".join(
            f"WHEN {self._dialect.literal(name)} THEN {reward:.17e}"
            for name, reward in self._settings.rewards.items()
        )
        columns |= {"event": event, "reward": f"CASE lower({event}) {rewards} END"}
        problems[f"{event} IS NULL"] = self._empty("event")
        chosen = (
            f"{event} IS NOT NULL" if self._is_log else self._kind_is("feedback", or_unknown=True)
        )
        return self._select(columns, problems, period, chosen, prefix="feedback_")

    @property
    def reward_column(self) -> Field | None:
        """A ready-made log has rewards or, failing that, events."""
        if not self._is_log or self._settings.columns.event:
            return None
        return self._find("reward") or (None if self._find("event") else self._require("reward"))

    def _show_columns(self, segments: Sequence[str]) -> dict[str, str]:
        labels = [field.as_text() if field else self._null for field in map(self.segment, segments)]
        return {
            "request_id": self._text("request"),
            "query_id": f"coalesce({self._text('query')}, '{MISSING}')",
            "ranker": self._text("ranker", required=False),
            **{f"segment_{n}": f"coalesce({label}, '{MISSING}')" for n, label in enumerate(labels)},
        }

    def _select(
        self,
        columns: Mapping[str, str],
        problems: Mapping[str, str],
        period: Period | None,
        chosen: str,
        prefix: str = "",
    ) -> str:
        """`problems` maps each condition that makes a row malformed to the text that says so."""
        time = self.time(f"{prefix}time")
        instant = time.as_instant(self._settings.clock_zone) if time else "CAST(0 AS BIGINT)"
        problems = {f"{columns['request_id']} IS NULL": self._empty(f"{prefix}request"), **problems}
        cases = "".join(f"\n        WHEN {when} THEN {then}" for when, then in problems.items())
        if time is None and self._needs_time:
            instant = "CAST(NULL AS BIGINT)"
        bad_time = self._unreadable(time, _TIME_FORMS) if time else self._empty(f"{prefix}time")
        home = "NULL" if self.relation.home is None else self.relation.home
        if period and time and self.relation.home is None:
            chosen = f"({chosen}) AND {time.near(period)}"
        typed = "".join(f"\n        {sql} AS {name}," for name, sql in columns.items())
        is_time = f"instant BETWEEN 0 AND {LATEST}"
        counted_at = f"CASE WHEN {is_time} THEN instant ELSE {home} END"
        return f"""SELECT
    {", ".join(columns)},
    CASE WHEN {is_time} THEN instant END AS ts,
    {counted_at} AS counted_at,
    CASE WHEN {is_time} THEN problem ELSE coalesce(problem, bad_time) END AS problem
FROM (
    SELECT{typed}
        {instant} AS instant,
        {bad_time} AS bad_time,
        CASE{cases}
        END AS problem
    FROM {self.relation.sql}
    WHERE {chosen}
) AS typed
WHERE {period.condition(counted_at) if period else "true"}"""

    def _kind_is(self, kind: str, *, or_unknown: bool) -> str:
        if self._format.kind is None:
            return "true"
        unknown = kind if or_unknown else "other"
        return f"coalesce({self._format.kind(self.fields)}, '{unknown}') = '{kind}'"

    def _find(self, role: str) -> Field | None:
        paths = self._names.get(role, ())
        field = self.fields.find(*paths)
        if field is None and getattr(self._settings.columns, role, None):
            raise self.fields.missing(paths[0], role)
        return field

    def _require(self, role: str) -> Field | None:
        """A file of a mixed format may hold one kind of event, and lack the other's columns."""
        field = self._find(role)
        if field is None and self._format.kind is None:
            raise self.fields.missing(self._names[role][0], role)
        return field

    def _text(self, role: str, *, required: bool = True) -> str:
        field = self._require(role) if required else self._find(role)
        return field.as_text() if field else self._null

    def _empty(self, role: str) -> str:
        field = self._find(role)
        name = field.name if field else self._names[role][0]
        return self._dialect.literal(f"{self.relation.name}: {name} is empty")

    def _unreadable(self, field: Field, wanted: str) -> str:
        before = self._dialect.literal(f"{self.relation.name}: {field.name} is '")
        after = self._dialect.literal(f"', which is not {wanted}")
        return f"concat({before}, coalesce(substr({field.as_text()}, 1, 80), ''), {after})"
