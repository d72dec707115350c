"""Walking through the days in order, as a monitor that looked every morning would have."""

from dataclasses import dataclass, field, replace

import numpy as np

from ranklens_pipeline.config.monitoring import Limit, MonitoringSettings
from ranklens_pipeline.gate.monitoring.baseline import Baseline
from ranklens_pipeline.gate.monitoring.daily import METRICS
from ranklens_pipeline.gate.monitoring.falls import ACCEPTED_AFTER_DAYS, CORROBORATION, Fall, Scan
from ranklens_pipeline.gate.monitoring.history import History
from ranklens_pipeline.gate.monitoring.incidents import Finding, Incident
from ranklens_pipeline.segments import segment_key


@dataclass(kw_only=True)
class _Case:
    """An incident, with those of its causes that still stand."""

    incident: Incident
    falls: list[Fall] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    was_accepted: bool = False


class Replay:
    """The state of monitoring after the last day of a history."""

    def __init__(self, history: History, settings: MonitoringSettings) -> None:
        self.history = history
        self.settings = settings
        self.trusted = np.ones(history.impressions.shape, dtype=bool)
        """The days of each cell that say what is usual."""
        self._cases: list[_Case] = []
        for today in history.days:
            if history.date_of(today) in settings.skip_days:
                self.trusted[today] = False
            elif history.impressions[today].any():
                self._follow(today)
                self._look(today)

    @property
    def incidents(self) -> tuple[Incident, ...]:
        return tuple(case.incident for case in self._cases)

    @property
    def falls(self) -> list[Fall]:
        """The open ones, oldest first."""
        return [fall for case in self._cases for fall in case.falls]

    def _follow(self, today: int) -> None:
        for case in self._cases:
            if case.incident.closed:
                continue
            for fall in list(case.falls):
                fall.follow(today, self.trusted, self.settings)
                if not fall.sources:
                    self.trusted[fall.began : today + 1, fall.cells] = False
                    case.falls.remove(fall)
                elif today - fall.opened >= ACCEPTED_AFTER_DAYS:
                    self.trusted[: fall.opened, fall.cells] = False
                    case.falls.remove(fall)
                    case.was_accepted = True
            # A day without traffic is no evidence of recovery.
            case.limits = [limit for limit in case.limits if not self._excess(limit, today) <= 0]
            if not case.falls and not case.limits:
                closed = self.history.date_of(today).isoformat()
                case.incident = replace(
                    case.incident, closed=closed, recovered=not case.was_accepted
                )

    def _look(self, today: int) -> None:
        known = [limit for case in self._cases for limit in case.limits]
        limits = [
            limit
            for limit in self.settings.limits
            if limit not in known and self._excess(limit, today) > 0
        ]
        falls = self._new_falls(today)
        if not falls and not limits:
            return
        findings = [self._measure(limit, today) for limit in limits]
        findings += [finding for fall in falls for finding in fall.findings]
        others = (finding.segment for fall in self.falls for finding in fall.findings)
        incident = Incident(
            opened=self.history.date_of(today).isoformat(),
            findings=tuple(findings),
            apart_from=tuple(dict.fromkeys(others)) if falls else (),
        )
        self._cases.append(_Case(incident=incident, falls=falls, limits=limits))

    def _new_falls(self, today: int) -> list[Fall]:
        """Test each cell once: within the latest fall that holds it, or else against its past."""
        scans = []
        rest = np.ones_like(self.trusted[today])
        for fall in reversed(self.falls):
            scans.append(Scan.within(fall, fall.cells & rest, today, self.trusted))
            rest &= ~fall.cells
        baseline = Baseline.learn(self.history, today, rest, self.trusted, self.settings)
        scans.append(Scan.of(baseline, today, self.trusted))

        # Bonferroni's bound, over the days of a year and the tests of a day.
        n_tests = max(sum(scan.n_tests for scan in scans), 1)
        level = self.settings.false_alarms_per_year / 365 / n_tests
        p_values = [scan.p_values(self.settings.min_drop) for scan in scans]
        if min(p.min() for p in p_values) > level:
            return []
        found = (
            Fall.find(scan, p, level * CORROBORATION, today)
            for scan, p in zip(scans, p_values, strict=True)
        )
        return [fall for fall in found if fall]

    def _measure(self, limit: Limit, today: int) -> Finding:
        segment, value = segment_key(limit.segment), np.nan
        if segment in self.history.segments:
            series = list(METRICS).index(limit.metric), self.history.segments.index(segment)
            value = METRICS[limit.metric].as_read(self.history.means(today)[series])
        # Rounded, so that 5 impressions in 100 are not above a ceiling of 0.05.
        value = round(float(value), 12)
        return Finding(metric=limit.metric, segment=segment, value=value, expected=limit.level)

    def _excess(self, limit: Limit, today: int) -> float:
        """Return how far a limit is crossed; NaN without traffic."""
        above = self._measure(limit, today).value - limit.level
        return above if limit.floor is None else -above
