"""Finding a fall among many overlapping segments, and following it until it ends."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from ranklens_pipeline.config.monitoring import MonitoringSettings
from ranklens_pipeline.gate.monitoring.baseline import WINDOWS, Baseline, Change, Deviations
from ranklens_pipeline.gate.monitoring.daily import METRICS
from ranklens_pipeline.gate.monitoring.history import Floats, Mask
from ranklens_pipeline.gate.monitoring.incidents import Finding

CORROBORATION = 10
"""Once one test has raised the alarm, others are named at this multiple of its level."""
UNEXPLAINED_ERRORS = 2.5
UNEXPLAINED_SHARE = 0.25
"""What one segment implies for another is rough, since it weighs cells by traffic alone."""
WIDESPREAD_SHARE = 0.75
RECOVERY_ERRORS = 2
ACCEPTED_AFTER_DAYS = 28

_Test = tuple[int, int, int]
"""A window, a metric and a segment."""


@dataclass(frozen=True, kw_only=True)
class Scan:
    """Today's tests of some cells, shaped (windows, metrics, segments)."""

    baseline: Baseline
    cells: Mask
    changes: list[Change]
    reference: Floats
    """The relative change that is already known, and so is no news."""
    reference_error: Floats
    step: Floats
    """The relative change beyond that."""
    tolerated: Floats | float = 0.0
    """The part of a step that would be no news either."""
    std_error: Floats

    @classmethod
    def of(cls, baseline: Baseline, today: int, trusted: Mask) -> Self:
        """Test the latest days against the baseline."""
        deviations = baseline.compare(today + 1 - max(WINDOWS), today, trusted)
        return cls._of_windows(baseline, baseline.mix.cells, deviations)

    @classmethod
    def within(cls, fall: "Fall", cells: Mask, today: int, trusted: Mask) -> Self:
        """Test the segments inside an open fall against its own earlier days."""
        history = fall.baseline.mix.history
        # A fall wavers with the weekday and the mix, so only half as much again is news. It seldom
        # begins at midnight, so its first day is a yardstick only for a fall three times as deep.
        first, growth = (fall.opened, 2) if today == fall.opened + 1 else (fall.opened + 1, 0.5)
        deviations = fall.baseline.compare(first, today, trusted & cells)
        scan = cls._of_windows(fall.baseline, cells, deviations)
        before = [deviations.over(slice(-n_days)) for n_days in WINDOWS]
        reference = np.minimum([change.relative for change in before], 0)
        reference_error = np.stack([change.std_error for change in before])
        is_inside = history.by_segment(~fall.cells) == 0
        return replace(
            scan,
            reference=reference,
            reference_error=reference_error,
            tolerated=growth * reference,
            step=np.where(is_inside, scan.step - reference, np.nan),
            std_error=np.hypot(scan.std_error, (1 + growth) * reference_error),
        )

    @classmethod
    def _of_windows(cls, baseline: Baseline, cells: Mask, deviations: Deviations) -> Self:
        changes = [deviations.over(slice(-n_days, None)) for n_days in WINDOWS]
        step = np.stack([change.relative for change in changes])
        return cls(
            baseline=baseline,
            cells=cells,
            changes=changes,
            reference=np.zeros_like(step),
            reference_error=np.zeros_like(step),
            step=step,
            std_error=np.stack([change.std_error for change in changes]),
        )

    @property
    def n_tests(self) -> int:
        return int(np.isfinite(self.step).sum())

    @property
    def scores(self) -> Floats:
        return (self.step - self.tolerated) / self.std_error

    def p_values(self, min_drop: float) -> Floats:
        """Return one-sided p-values, which are 1 for a fall too slight to matter."""
        p_values = special.stdtr(self.baseline.season.degrees, self.scores)
        return np.where(np.isfinite(p_values) & (self.step < -min_drop), p_values, 1.0)


@dataclass(frozen=True, kw_only=True)
class _Source:
    """A segment whose fall the others do not explain, with its clearest test."""

    scan: Scan
    test: _Test

    def has_recovered(self, changes: list[Change], min_drop: float) -> bool:
        """Ask for evidence that most of the fall is undone, and none that some remains."""
        scan, test, series = self.scan, self.test, self.test[1:]
        gaps = np.array([change.relative[series] for change in changes]) - scan.reference[test]
        errors = [change.std_error[series] for change in changes]
        margins = RECOVERY_ERRORS * np.hypot(errors, scan.reference_error[test])
        is_undone = gaps - margins > scan.step[test] / 2
        return bool((is_undone & (gaps > -np.maximum(margins, min_drop))).any())


@dataclass(kw_only=True, eq=False)
class Fall:
    """Cells that are below the baseline that was in force when they fell."""

    baseline: Baseline
    cells: Mask
    began: int
    opened: int
    findings: list[Finding]
    sources: list[_Source]
    """Those that have not recovered yet."""

    @classmethod
    def find(cls, scan: Scan, p_values: Floats, level: float, today: int) -> Self | None:
        """Return the fall that the tests at or below `level` show, if there are any."""
        is_low = p_values <= level
        if not is_low.any():
            return None
        history = scan.baseline.mix.history
        sources, cells = _sources(scan, is_low, history.impressions[today - 6 : today + 1].sum(0))
        findings = [
            _finding(scan, (window, metric, segment), p_values)
            for window, clearest, segment in (source.test for source in sources)
            for metric in dict.fromkeys([clearest, *np.flatnonzero(is_low[window, :, segment])])
        ]
        return cls(
            baseline=scan.baseline,
            cells=cells,
            began=today + 1 - max(WINDOWS[source.test[0]] for source in sources),
            opened=today,
            findings=findings,
            sources=sources,
        )

    def follow(self, today: int, trusted: Mask, settings: MonitoringSettings) -> None:
        """Forget the sources that have recovered."""
        deviations = self.baseline.compare(self.opened + 1, today, trusted)
        changes = [deviations.over(slice(-n_days, None)) for n_days in WINDOWS]
        self.sources = [s for s in self.sources if not s.has_recovered(changes, settings.min_drop)]


def _sources(scan: Scan, is_low: Mask, traffic: Floats) -> tuple[list[_Source], Mask]:
    """Pick, clearest first, the segments that fell by more than the ones before account for.

    An outage on mobile also lowers every locale and the total. It is still one thing, on mobile.
    """
    history = scan.baseline.mix.history
    explained = np.zeros((*is_low.shape[:2], len(traffic)))
    covered = np.zeros(len(traffic), dtype=bool)
    sources: list[_Source] = []
    for test in _clearest_tests(scan, is_low):
        window, metric, segment = test
        cells = history.cells_of(segment) & scan.cells
        implied = np.average(explained[window, metric], weights=traffic * cells)
        allowance = UNEXPLAINED_ERRORS * scan.std_error[test] + UNEXPLAINED_SHARE * abs(implied)
        if sources and scan.step[test] > implied - allowance:
            continue
        sources.append(_Source(scan=scan, test=test))
        explained[..., cells & ~covered] = np.nan_to_num(scan.step[..., segment, None])
        covered |= cells
    return sources, covered


def _clearest_tests(scan: Scan, is_low: Mask) -> list[_Test]:
    """Return one test for each low segment, clearest first, after the total if all fell alike."""
    by_segment: dict[int, _Test] = {}
    for window, metric, segment in np.argwhere(is_low)[np.argsort(scan.scores[is_low])].tolist():
        by_segment.setdefault(segment, (window, metric, segment))
    if total := by_segment.get(0):
        steps, cut_of = scan.step[total[:2]], scan.baseline.mix.history.cut_of
        n_fallen = np.bincount(cut_of, steps < scan.step[total] / 2)
        if (n_fallen >= WIDESPREAD_SHARE * np.bincount(cut_of, np.isfinite(steps))).all():
            by_segment = {0: total} | by_segment
    return list(by_segment.values())


def _finding(scan: Scan, test: _Test, p_values: Floats) -> Finding:
    window, series = test[0], test[1:]
    name, change = list(METRICS)[series[0]], scan.changes[window]
    expected = change.expected[series] * (1 + scan.reference[test])
    return Finding(
        metric=name,
        segment=scan.baseline.mix.history.segments[series[1]],
        value=float(METRICS[name].as_read(change.observed[series])),
        expected=float(max(METRICS[name].as_read(expected), 0)),
        n_days=WINDOWS[window],
        p_value=float(p_values[test]),
    )
