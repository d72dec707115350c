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
RECOVERY_ERRORS = 2
ACCEPTED_AFTER_DAYS = 28


@dataclass(frozen=True, kw_only=True)
class Scan:
    """Today's tests of some cells, shaped (windows, metrics, segments)."""

    baseline: Baseline
    cells: Mask
    changes: list[Change]
    reference: Floats
    """The relative change that is already known, and so is no news."""
    step: Floats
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
        # The day of opening is left out, since a fall seldom begins at midnight.
        deviations = fall.baseline.compare(fall.opened + 1, today, trusted & cells)
        scan = cls._of_windows(fall.baseline, cells, deviations)
        before = [deviations.over(slice(-n_days)) for n_days in WINDOWS]
        reference = np.stack([change.relative for change in before])
        step = scan.step - reference
        # A fall wavers as the weekday and the mix change. Only half as much again is news.
        is_news = (step < -np.abs(reference) / 2) & (history.by_segment(~fall.cells) == 0)
        return replace(
            scan,
            reference=reference,
            step=np.where(is_news, step, np.nan),
            std_error=np.hypot(scan.std_error, [change.std_error for change in before]),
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
            step=step,
            std_error=np.stack([change.std_error for change in changes]),
        )

    @property
    def n_tests(self) -> int:
        return int(np.isfinite(self.step).sum())

    def p_values(self, min_drop: float) -> Floats:
        """Return one-sided p-values, which are 1 for a fall too slight to matter."""
        p_values = special.stdtr(self.baseline.season.degrees, self.step / self.std_error)
        return np.where(self.step < -min_drop, p_values, 1.0)


@dataclass(frozen=True, kw_only=True)
class _Source:
    """A segment whose fall the others do not explain, with its clearest test."""

    test: tuple[int, int, int]
    """Its window, metric and segment."""
    reference: float
    step: float

    def has_recovered(self, changes: list[Change], min_drop: float) -> bool:
        """Ask for evidence that most of the fall is undone, and none that some remains."""
        series = self.test[1:]
        gaps = np.array([change.relative[series] for change in changes]) - self.reference
        margins = RECOVERY_ERRORS * np.array([change.std_error[series] for change in changes])
        is_undone = gaps - margins > self.step / 2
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
    scores = np.where(is_low, scan.step / scan.std_error, np.inf).reshape(-1, is_low.shape[-1])
    explained = np.zeros((*is_low.shape[:2], len(traffic)))
    covered = np.zeros(len(traffic), dtype=bool)
    sources = []
    for segment in np.argsort(scores.min(axis=0), kind="stable")[: is_low.any(axis=(0, 1)).sum()]:
        window, metric = divmod(int(scores[:, segment].argmin()), len(METRICS))
        test = (window, metric, int(segment))
        cells = history.cells_of(segment) & scan.cells
        implied = np.average(explained[window, metric], weights=traffic * cells)
        if sources and scan.step[test] > implied - UNEXPLAINED_ERRORS * scan.std_error[test]:
            continue
        sources.append(_Source(test=test, reference=scan.reference[test], step=scan.step[test]))
        explained[..., cells & ~covered] = np.nan_to_num(scan.step[..., segment, None])
        covered |= cells
    return sources, covered


def _finding(scan: Scan, test: tuple[int, int, int], p_values: Floats) -> Finding:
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
