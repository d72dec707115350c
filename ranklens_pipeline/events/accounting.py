"""Where every row went, and whether a log that lost so many can be trusted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import pyarrow as pa

from ranklens_pipeline.checks import Check
from ranklens_pipeline.config.events import JoinSettings
from ranklens_pipeline.events.plan import N_SAMPLES
from ranklens_pipeline.events.schemas import DROPPED
from ranklens_pipeline.storage.engines import Engine, Step

UNJOINED = ("no_show", "not_shown", "malformed")
_CAUSES = {
    "no_show": "Most name a request that has no show (no_show): the two streams use different "
    "request ids, shows were lost, or their times are more than the horizon apart.",
    "not_shown": "Most name a document that their request did not show (not_shown): the two "
    "streams use different document ids, or the logged lists are cut short.",
    "malformed": "Most lack a value or have one that cannot be read (malformed).",
}


@dataclass(frozen=True, kw_only=True)
class Account:
    """The counts by reason, samples of the rows that earned nothing, and the checks on both."""

    counts: dict[str, Any]
    dropped: pa.Table
    checks: tuple[Check, ...]
    notes: tuple[str, ...]


def take_account(
    engine: Engine,
    steps: Sequence[Step],
    settings: JoinSettings,
    *,
    scope: str,
    repeats_are_events: bool = False,
) -> Account:
    """Count a prepared join. `scope` names what was joined, such as a day."""
    tally = _Tally(engine.fetch(steps, "SELECT * FROM event_counts").to_pylist())
    samples = engine.fetch(steps, "SELECT * FROM dropped_rows").to_pylist()
    rows = [_described(row) for row in samples]
    n_duplicates = tally.total("deliveries") - tally.total("impressions")
    if repeats_are_events:
        n_duplicates, rows = 0, [row for row in rows if row["reason"] != "duplicate_shows"]
    rows.sort(key=lambda row: [value or "" for value in row.values()])
    counts = {
        "impressions": tally.total("impressions"),
        "duplicate_shows": n_duplicates,
        "malformed_shows": tally.total("malformed_shows"),
        **{
            r: tally.total(r)
            for r in ("matched", "no_show", "not_shown", "outside_window", "malformed")
        },
        "ignored": dict(sorted(tally.by_event("ignored").items())),
    }
    auditor = _Auditor(tally, counts, rows, settings, scope)
    notes = tuple(
        f"{counts[reason]:,} {name} malformed and left out.{auditor.example(reason)}"
        for reason, name in (
            ("malformed_shows", "of the shows' rows"),
            ("malformed", "of the events"),
        )
        if counts[reason]
    )
    checks = (*auditor.show_checks(), *auditor.feedback_checks())
    return Account(
        counts=counts, dropped=pa.Table.from_pylist(rows, DROPPED), checks=checks, notes=notes
    )


def _described(row: dict[str, Any]) -> dict[str, Any]:
    detail, delay = row["problem"], row["delay"]
    if row["reason"] == "outside_window":
        detail = (
            f"{timedelta(microseconds=abs(delay))} {'before' if delay < 0 else 'after'} its show"
        )
    return {name: row.get(name, detail) for name in DROPPED.names}


@dataclass(frozen=True)
class _Tally:
    """The rows of the step event_counts."""

    rows: list[dict[str, Any]]

    def total(self, reason: str) -> int:
        return sum(row["n"] for row in self.rows if row["reason"] == reason)

    def by_event(self, reason: str) -> dict[str, int]:
        return {row["event"]: row["n"] for row in self.rows if row["reason"] == reason}

    def of_type(self, event: str, measure: str = "n") -> Counter[str]:
        """Count one type by reason. An event whose type is unreadable may be of any type."""
        reasons: Counter[str] = Counter()
        for row in self.rows:
            if (row["event"] or "").lower() == event or (row["reason"], row["event"]) == (
                "malformed",
                None,
            ):
                reasons[row["reason"]] += row[measure]
        return reasons


@dataclass(frozen=True)
class _Auditor:
    tally: _Tally
    counts: dict[str, Any]
    dropped: list[dict[str, Any]]
    settings: JoinSettings
    scope: str

    def show_checks(self) -> Iterator[Check]:
        limits, counts = self.settings.limits, self.counts
        yield Check(
            name="has_shows",
            observed=counts["impressions"],
            low=1,
            message=f"{self.scope}: {counts['impressions']:,} impressions; at least 1 is needed.",
            remedy=self.example("malformed_shows").strip()
            or "The stream of shows stopped, or its path, format or times are not as configured.",
        )
        n_usable = counts["impressions"] + counts["duplicate_shows"]
        yield self._share(
            "malformed_shows",
            (
                counts["malformed_shows"],
                n_usable + counts["malformed_shows"],
                limits.malformed_shows,
            ),
            "shows are malformed",
            "They lack a value or have one that cannot be read.",
        )
        yield self._share(
            "duplicate_shows",
            (counts["duplicate_shows"], n_usable, limits.duplicate_shows),
            "shows are duplicates",
            "Shows are delivered or exported twice, or the request id is not unique to one search.",
        )

    def feedback_checks(self) -> Iterator[Check]:
        limits = self.settings.limits
        # Rarer types are left alone: it is normal for a purchase to come late, or from elsewhere.
        types = (*self.settings.rewards, "reward")
        event = max(
            types,
            key=lambda name: self.tally.of_type(name).total() - self.tally.of_type(name)["ignored"],
        )
        reasons = self.tally.of_type(event)
        cause = max(UNJOINED, key=reasons.__getitem__)
        yield self._share(
            "dropped_feedback",
            (sum(reasons[reason] for reason in UNJOINED), reasons.total(), limits.dropped),
            f"{event} events could not be joined",
            _CAUSES[cause],
            reason=cause,
            event=event,
        )
        is_early = (
            2 * self.tally.of_type(event, "n_early")["outside_window"] > reasons["outside_window"]
        )
        yield self._share(
            "outside_window",
            (reasons["outside_window"], reasons.total(), limits.outside_window),
            f"{event} events fell outside the window",
            "Most come before their show: the clocks or time zones of the two streams differ."
            if is_early
            else "Most come late: the window is too short, or the streams' clocks or zones differ.",
            event=event,
        )
        yield self._has_feedback()

    def example(self, reason: str, event: str | None = None) -> str:
        samples = self._samples(reason, event)
        if not samples:
            return ""
        parts = [
            f"{name} {samples[0][name]!r}" for name in ("request_id", "doc_id") if samples[0][name]
        ]
        detail = samples[0]["detail"]
        return f" For example, {', '.join([*parts, detail] if detail else parts)}."

    def _has_feedback(self) -> Check:
        counts, n_answered = self.counts, self.tally.total("answered")
        n_readable = sum(counts[r] for r in ("matched", "no_show", "not_shown", "outside_window"))
        is_unreadable = counts["malformed"] > 0 and not n_readable and not counts["ignored"]
        remedy = "The stream of feedback stopped, or its ids differ from those of the shows."
        if is_unreadable:
            remedy = f"No event could be read.{self.example('malformed')}"
        elif counts["ignored"] and not n_readable:
            types = ", ".join(list(counts["ignored"])[:10])
            remedy = f"No event has a type with a reward. The types are: {types}."
        return Check(
            name="has_feedback",
            observed=n_answered,
            low=int(is_unreadable or counts["impressions"] >= self.settings.limits.min_events),
            message=f"{self.scope}: {n_answered:,} events matched {counts['impressions']:,} impressions.",
            remedy=remedy,
        )

    def _share(
        self,
        name: str,
        figures: tuple[int, int, float],
        what: str,
        cause: str,
        *,
        reason: str | None = None,
        event: str | None = None,
    ) -> Check:
        n, total, limit = figures
        share, floor = n / total if total else 0.0, self.settings.limits.min_events
        bound = (
            f"the limit is {limit:.1%}" if total >= floor else f"shares are checked from {floor} up"
        )
        return Check(
            name=name,
            observed=share,
            high=limit if total >= floor else 1.0,
            message=f"{self.scope}: {n:,} of {total:,} {what} ({share:.1%}; {bound}).",
            remedy=cause + self.example(reason or name, event),
            samples=self._samples(reason or name, event),
        )

    def _samples(self, reason: str, event: str | None) -> tuple[dict[str, Any], ...]:
        return tuple(
            row
            for row in self.dropped
            if row["reason"] == reason and (not event or (row["event"] or event).lower() == event)
        )[:N_SAMPLES]
