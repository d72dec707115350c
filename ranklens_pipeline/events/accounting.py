"""Where every row went, and whether a log that lost so many can be trusted."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import pyarrow as pa

from ranklens_pipeline.checks import Check
from ranklens_pipeline.config.events import JoinSettings
from ranklens_pipeline.events.plan import N_SAMPLES
from ranklens_pipeline.events.schemas import DROPPED
from ranklens_pipeline.storage.engines import Engine, Step

Row = dict[str, Any]

_SHOW_COUNTS = ("impressions", "duplicate_shows", "malformed_shows")
_READABLE = ("matched", "no_show", "not_shown", "outside_window")
_UNJOINED = {
    "no_show": "name a request that has no show (no_show): the two streams use different request "
    "ids, shows were lost, or their times are more than the horizon apart.",
    "not_shown": "name a document that their request did not show (not_shown): the two streams "
    "use different document ids, or the logged lists are cut short.",
    "malformed": "lack a value, or have one that cannot be read (malformed).",
}
_EARLY = "Most come before their show: the two streams' clocks or time zones differ."
_LATE = "Most come late: the window is too short, or the clocks or time zones differ."


@dataclass(frozen=True, kw_only=True)
class Account:
    """The counts by reason, samples of the rows that earned nothing, and the checks on both."""

    counts: dict[str, Any]
    samples: list[Row]
    checks: tuple[Check, ...]
    notes: tuple[str, ...]

    def result_fields(self) -> dict[str, Any]:
        dropped = pa.Table.from_pylist(self.samples, DROPPED)
        return {
            "counts": self.counts,
            "dropped": dropped,
            "checks": self.checks,
            "notes": self.notes,
        }


def take_account(
    engine: Engine, steps: Sequence[Step], settings: JoinSettings, scope: str
) -> Account:
    """Count a prepared join. `scope` names what was joined, such as a day."""
    tallies = engine.fetch(steps, "SELECT * FROM event_counts").to_pylist()
    samples = map(_described, engine.fetch(steps, "SELECT * FROM dropped_rows").to_pylist())
    in_order = sorted(samples, key=lambda row: [value or "" for value in row.values()])
    audit = _Audit(tallies, in_order, settings, scope)
    return Account(
        counts=audit.counts(),
        samples=in_order,
        checks=(*audit.show_checks(), *audit.share_checks(), audit.has_feedback()),
        notes=tuple(audit.notes()),
    )


def _described(row: Row) -> Row:
    detail, delay = row["problem"], row["delay"]
    if row["reason"] == "outside_window":
        side = "before" if delay < 0 else "after"
        detail = f"{timedelta(microseconds=abs(delay))} {side} its show"
    return {name: row.get(name, detail) for name in DROPPED.names}


@dataclass(frozen=True)
class _Audit:
    """`tallies` are the rows of event_counts."""

    tallies: list[Row]
    samples: list[Row]
    settings: JoinSettings
    scope: str

    def counts(self) -> dict[str, Any]:
        ignored = sorted(
            (r["event"], r["n"]) for r in self.tallies if r["reason"] == "ignored" and r["n"]
        )
        totals = {name: self._total(name) for name in (*_SHOW_COUNTS, *_READABLE, "malformed")}
        return {**totals, "ignored": dict(ignored)}

    def notes(self) -> Iterator[str]:
        for reason, rows in (("malformed_shows", "shows"), ("malformed", "events")):
            if n := self._total(reason):
                yield f"Left out as malformed: {n:,} of the {rows}.{self._example(reason)}"

    def show_checks(self) -> Iterator[Check]:
        limits = self.settings.limits
        n_impressions, n_duplicates, n_malformed = map(self._total, _SHOW_COUNTS)
        yield Check(
            name="has_shows",
            observed=n_impressions,
            low=1,
            message=f"{self.scope}: {n_impressions:,} impressions; at least 1 is needed.",
            remedy=f"No show could be read.{self._example('malformed_shows')}"
            if n_malformed
            else "The stream of shows stopped, or its path, format or times are not as configured.",
        )
        yield self._share(
            "malformed_shows",
            n=n_malformed,
            total=self._total(*_SHOW_COUNTS),
            limit=limits.malformed_shows,
            what="shows are malformed",
            causes={"malformed_shows": "They lack a value, or have one that cannot be read."},
        )
        yield self._share(
            "duplicate_shows",
            n=n_duplicates,
            total=n_impressions + n_duplicates,
            limit=limits.duplicate_shows,
            what="shows are duplicates",
            causes={"duplicate_shows": "They were sent twice, or searches share a request id."},
        )

    def share_checks(self) -> Iterator[Check]:
        """Only the commonest rewarded type is judged: it is normal for a purchase to come late."""
        limits = self.settings.limits
        event = max((*self.settings.rewards, "reward"), key=lambda e: self._of_type(e).total())
        reasons = self._of_type(event)
        causes = {
            reason: f"{n:,} {_UNJOINED[reason]}"
            for reason, n in reasons.most_common()
            if n and reason in _UNJOINED
        }
        yield self._share(
            "dropped_feedback",
            n=sum(reasons[reason] for reason in _UNJOINED),
            total=reasons.total(),
            limit=limits.dropped,
            what=f"{event} events could not be joined",
            causes=causes,
            event=event,
        )
        n_early = self._of_type(event, "n_before_show")["outside_window"]
        yield self._share(
            "outside_window",
            n=reasons["outside_window"],
            total=reasons.total(),
            limit=limits.outside_window,
            what=f"{event} events fell outside the window",
            causes={"outside_window": _EARLY if 2 * n_early > reasons["outside_window"] else _LATE},
            event=event,
        )

    def has_feedback(self) -> Check:
        # Last night's late clicks fall on this day too, and must not hide a stream that stopped.
        n_matched = self._total("matched", measure="n_by_day_of_show")
        n_impressions = self._total("impressions")
        is_needed = n_impressions >= self.settings.limits.min_events
        remedy = "The stream of feedback stopped, or its ids differ from those of the shows."
        if self._total("ignored") and not self._total(*_READABLE):
            types = ", ".join(list(self.counts()["ignored"])[:10])
            remedy = f"No event has a type with a reward. The types are: {types}."
        elif self._total("malformed") and not self._total(*_READABLE):
            is_needed, remedy = True, f"No event could be read.{self._example('malformed')}"
        return Check(
            name="has_feedback",
            observed=n_matched,
            low=int(is_needed),
            message=f"{self.scope}: {n_matched:,} events matched {n_impressions:,} impressions.",
            remedy=remedy,
        )

    def _share(
        self,
        name: str,
        *,
        n: int,
        total: int,
        limit: float,
        what: str,
        causes: Mapping[str, str],
        event: str | None = None,
    ) -> Check:
        share, floor = n / total if total else 0.0, self.settings.limits.min_events
        bound = f"the limit is {limit:.1%}" if total >= floor else f"checked from {floor} up"
        return Check(
            name=name,
            observed=share,
            high=limit if total >= floor else 1.0,
            message=f"{self.scope}: {n:,} of {total:,} {what} ({share:.1%}; {bound}).",
            remedy=" ".join(text + self._example(why, event) for why, text in causes.items()),
            samples=tuple(row for reason in causes for row in self._samples(reason, event)),
        )

    def _total(self, *reasons: str, measure: str = "n") -> int:
        return sum(row[measure] for row in self.tallies if row["reason"] in reasons)

    def _of_type(self, event: str, measure: str = "n") -> Counter[str]:
        """Count one type by reason. An event whose type is unreadable may be of any."""
        reasons: Counter[str] = Counter()
        for row in self.tallies:
            if row["reason"] in (*_READABLE, "malformed") and _may_be(row, event):
                reasons[row["reason"]] += row[measure]
        return reasons

    def _samples(self, reason: str, event: str | None) -> tuple[Row, ...]:
        rows = [row for row in self.samples if row["reason"] == reason]
        return tuple(row for row in rows if event is None or _may_be(row, event))[:N_SAMPLES]

    def _example(self, reason: str, event: str | None = None) -> str:
        for row in self._samples(reason, event):
            ids = [f"{name} {row[name][:80]!r}" for name in ("request_id", "doc_id") if row[name]]
            return f" For example, {', '.join(filter(None, [*ids, row['detail']]))}."
        return ""


def _may_be(row: Row, event: str) -> bool:
    return bool((row["event"] or event).lower() == event)
