"""The incidents in a run of days, and the state of every segment on the last of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ranklens_pipeline.checks import Check
from ranklens_pipeline.config.monitoring import Limit, MonitoringSettings
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.gate.monitoring.baseline import IS_SHORTFALL, Baseline
from ranklens_pipeline.gate.monitoring.daily import METRICS, OnlineMetrics
from ranklens_pipeline.gate.monitoring.history import History, mean_of_known
from ranklens_pipeline.gate.monitoring.incidents import Incident
from ranklens_pipeline.gate.monitoring.replay import Replay
from ranklens_pipeline.results import Result
from ranklens_pipeline.segments import segment_key, segment_label


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Regressions(Result):
    """A row per segment and metric on the latest day, and every incident up to it.

    `value` is `usual` (the mean of that weekday) plus `mix_effect` (who searched) plus
    `within_effect` (what they did). `status` is regression, mix shift, no alarm or untested.
    """

    day: str
    incidents: tuple[Incident, ...]


def find_regressions(
    days: Sequence[OnlineMetrics], settings: MonitoringSettings | None = None
) -> Regressions:
    """Find the real falls in some days, which may be in any order and have gaps.

    A day is judged by the days before it alone, so adding days never changes the past.
    """
    settings = settings or MonitoringSettings()
    if not any(day.cells.num_rows for day in days):
        raise DataError("There is no day of traffic to monitor.")
    if any(day.cells["day"].null_count for day in days):
        raise DataError("Some impressions have no day. Monitoring needs a log with times.")
    history = History.of(days, settings)
    replay = Replay(history, settings)
    table = _latest_day(replay)
    still_open = [incident for incident in replay.incidents if incident.closed is None]
    notes = [f"Since {incident.opened}: {incident.findings[0]}" for incident in still_open]
    if table["within_effect"].null_count == table.num_rows:
        notes.append(
            "No segment could be tested for a fall. That takes three weeks of days with at least "
            f"{settings.min_impressions:,} impressions, none of them in `skip_days`."
        )
    return Regressions(
        table=table,
        day=history.date_of(history.days[-1]).isoformat(),
        incidents=replay.incidents,
        counts={"incidents": len(replay.incidents), "open_incidents": len(still_open)},
        notes=tuple(notes),
        checks=tuple(
            _limit_has_traffic(number, limit, history)
            for number, limit in enumerate(settings.limits, 1)
        ),
    )


def _latest_day(replay: Replay) -> pa.Table:
    history, today = replay.history, replay.history.days[-1]
    learnt = replay.trusted.copy()
    for fall in replay.falls:
        learnt[fall.began :, fall.cells] = False
    every_cell = np.ones_like(learnt[today])
    baseline = Baseline.learn(history, today, every_cell, learnt, replay.settings)
    is_tested = history.date_of(today) not in replay.settings.skip_days
    change = baseline.compare(today, today, np.full_like(learnt, is_tested)).over(slice(None))

    same_weekday = slice(baseline.days.start + (today - baseline.days.start) % 7, today - 6, 7)
    was_disturbed = history.by_segment(history.impressions[same_weekday] * ~learnt[same_weekday])
    usual = mean_of_known(np.where(was_disturbed[:, None], np.nan, history.means(same_weekday)))
    value = history.means(today)
    within = change.observed - change.expected
    mix = value - usual - within

    status = np.where(np.isnan(within), "untested", "no alarm").astype(object)
    status[mix < -usual * np.maximum(replay.settings.min_drop, 2 * change.std_error)] = "mix shift"
    for incident in replay.incidents:
        for finding in () if incident.closed else incident.findings:
            series = list(METRICS).index(finding.metric), history.segments.index(finding.segment)
            status[series] = "regression"

    columns = {
        "segment": np.array(history.segments, dtype=object),
        "metric": np.array(list(METRICS), dtype=object)[:, None],
        "n_impressions": history.by_segment(history.impressions[today]).astype(np.int64),
        "value": np.where(IS_SHORTFALL, 1 - value, value),
        "usual": np.where(IS_SHORTFALL, 1 - usual, usual),
        "mix_effect": np.where(IS_SHORTFALL, -mix, mix),
        "within_effect": np.where(IS_SHORTFALL, -within, within),
        "status": status,
    }
    return pa.table(
        {
            name: pa.array(np.broadcast_to(values, value.shape).T.ravel(), from_pandas=True)
            for name, values in columns.items()
        }
    )


def _limit_has_traffic(number: int, limit: Limit, history: History) -> Check:
    """A limit on a misspelt segment would otherwise stay silent for ever."""
    is_seen = segment_key(limit.segment) in history.segments
    return Check(
        name=f"limit_{number}_has_traffic",
        observed=float(is_seen),
        low=1,
        message=f"The limit on {limit.metric} for {segment_label(limit.segment)} applies to "
        f"{'some' if is_seen else 'no'} traffic.",
        remedy="Check the spelling of the segment, and list its columns under `segments`.",
        blocking=False,
    )
