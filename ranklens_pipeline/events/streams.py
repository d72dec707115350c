"""The first step of the join: one relation's rows with the join's own names and types."""

from collections.abc import Sequence
from functools import cached_property

from ranklens_pipeline.config.events import JoinSettings
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events.casts import Field
from ranklens_pipeline.events.fields import Fields
from ranklens_pipeline.events.formats import FORMATS, LOG
from ranklens_pipeline.events.rows import Rows
from ranklens_pipeline.events.times import EARLIEST_DAILY, Period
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
        self._earliest = EARLIEST_DAILY if daily else 0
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
    def parses_shows(self) -> bool:
        """Whether reading the shows means parsing text, which is worth doing only once."""
        return self._parses(self.time("time"), self._list[0] if self._list else None)

    @property
    def parses_feedback(self) -> bool:
        return self._parses(self.time("feedback_time"))

    def _parses(self, *fields: Field | None) -> bool:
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
        rows = self._show_rows(segments)
        rows.condition = self._kind_is("show", or_unknown=alone)
        if self._list is None:
            rows.columns["items"] = f"CAST(NULL AS {self._dialect.text_array_type})"
        else:
            field, rows.columns["items"] = self._list
            if field.kind is Kind.TEXT:
                wanted = 'a list such as ["a", "b"]; for a|b, set the item separator'
                rows.must_read(field, wanted, fails="items IS NULL AND {cell} IS NOT NULL")
        return self._timed(rows, "time", period)

    def items(self, segments: Sequence[str], period: Period | None) -> str:
        """One row per shown document. A row with neither document nor position shows nothing."""
        rows = self._show_rows(segments)
        paths = self._names["position"]
        fields = [f for f in map(self.fields.find, paths) if f and f.kind is not Kind.STRUCT]
        numbers = [rows.bound(field).as_number() for field in fields]
        number = rows.bind(f"coalesce({', '.join([*numbers, 'NULL', '-1'])})")
        is_valid = f"{number} BETWEEN 0 AND {DEEPEST_POSITION} AND {number} = floor({number})"
        rows.columns |= {
            "doc_id": rows.bind(self._text("doc")),
            "position": f"CASE WHEN {is_valid} THEN CAST({number} AS INTEGER) END",
            "origin": f"coalesce({self._text('origin', required=False)}, '')",
        }
        if event := self._format.impression_event:
            is_listing = f"lower({self._text('event')}) = '{event}'"
            rows.condition = f"{is_listing} AND {rows.columns['doc_id']} IS NOT NULL AND {is_valid}"
        elif fields:
            rows.must_have(self._name("doc"), fails="doc_id IS NULL AND position IS NOT NULL")
            fails = "position IS NULL AND (doc_id IS NOT NULL OR {cell} IS NOT NULL)"
            rows.must_read(fields[0], "a position", fails=fails)
        else:
            raise self.fields.missing(paths[0], "position")
        return self._timed(rows, "time", period)

    def feedback(self, period: Period | None) -> str:
        """One row per event. `reward` is NULL for a type that has none."""
        rows = Rows(self._dialect, self.relation, self._earliest)
        for column, role in (("request_id", "feedback_request"), ("doc_id", "feedback_doc")):
            rows.columns[column] = self._text(role)
            rows.must_have(self._name(role), fails=f"{column} IS NULL")
        if reward := self.reward_column:
            rows.columns |= {"event": "'reward'", "reward": reward.as_number()}
            fails = "NOT coalesce(reward BETWEEN 0 AND 1e100, false)"
            rows.must_read(reward, "a number from 0 up", fails=fails)
            has_document = f"{rows.columns['doc_id']} IS NOT NULL"
            rows.condition = f"coalesce({reward.as_number()} <> 0, {has_document})"
        else:
            event = self._text("event")
            rewards = " ".join(
                f"WHEN {self._dialect.literal(name)} THEN CAST('{reward}' AS DOUBLE)"
                for name, reward in self._settings.rewards.items()
            )
            rows.columns |= {"event": event, "reward": f"CASE lower({event}) {rewards} END"}
            rows.must_have(self._name("event"), fails="event IS NULL")
            is_feedback = self._kind_is("feedback", or_unknown=True)
            rows.condition = f"{event} IS NOT NULL" if self._is_log else is_feedback
        return self._timed(rows, "feedback_time", period)

    @property
    def reward_column(self) -> Field | None:
        """A ready-made log has rewards or, failing that, events."""
        if not self._is_log or self._settings.columns.event:
            return None
        return self._find("reward") or (None if self._find("event") else self._require("reward"))

    def _show_rows(self, segments: Sequence[str]) -> Rows:
        rows = Rows(self._dialect, self.relation, self._earliest)
        labels = [field.as_text() if field else self._null for field in map(self.segment, segments)]
        rows.columns |= {
            "request_id": self._text("request"),
            "query_id": f"coalesce({self._text('query')}, '{MISSING}')",
            "ranker": self._text("ranker", required=False),
            **{f"segment_{n}": f"coalesce({label}, '{MISSING}')" for n, label in enumerate(labels)},
        }
        rows.must_have(self._name("request"), fails="request_id IS NULL")
        return rows

    def _timed(self, rows: Rows, role: str, period: Period | None) -> str:
        time = self.time(role)
        if time is None:
            rows.must_have(self._name(role), fails=rows.has_no_time)
            return rows.select(f"CAST({'NULL' if self._needs_time else 0} AS BIGINT)", period)
        if self.relation.is_text:
            self._refuse_spreadsheet_days(time)
        rows.must_read(time, _TIME_FORMS, fails=rows.has_no_time)
        if period and self.relation.home is None:
            rows.condition = f"({rows.condition}) AND {time.near(period)}"
        return rows.select(rows.bound(time).as_instant(self._settings.clock_zone), period)

    def _refuse_spreadsheet_days(self, time: Field) -> None:
        """Day numbers of the years 2000 to 2049 would pass for seconds on the first day of 1970."""
        cells = f"SELECT {time.as_text()} AS cell FROM {self.relation.sql} LIMIT 1000"
        is_day = "coalesce(TRY_CAST(cell AS DOUBLE) BETWEEN 36526 AND 54789, false)"
        select = f"SELECT min(cell) FROM ({cells}) WHERE cell IS NOT NULL HAVING bool_and({is_day})"
        for example in self.fields.engine.run(select).column(0).to_pylist():
            raise DataError(
                f"{self.relation.name}: {time.name} holds a spreadsheet's day numbers, such as "
                f"{example}. Format the column as yyyy-mm-dd hh:mm:ss, and save it again."
            )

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

    def _name(self, role: str) -> str:
        field = self._find(role)
        return field.name if field else self._names[role][0]
