"""Which metrics and segments the gate watches, and with what margins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from ranklens_pipeline.config.gate import REWARD, GateSettings
from ranklens_pipeline.errors import ConfigError, UsageError, did_you_mean
from ranklens_pipeline.metrics import parse_metric
from ranklens_pipeline.segments import OVERALL, segment_key

METRIC_MARGIN = 0.01
REWARD_MARGIN = "1%"


@dataclass(frozen=True)
class Guards:
    """The settings, resolved against the metrics that there is evidence for."""

    margins: dict[str, float | str]
    improve: tuple[str, ...]
    protected: dict[str, float | str | None]
    """The segments whose bound must clear a margin, the overall one first."""

    @classmethod
    def resolve(
        cls,
        settings: GateSettings,
        metrics: Sequence[str],
        quality: Sequence[str],
        *,
        has_rewards: bool,
    ) -> Self:
        known = [*metrics, *[REWARD] * has_rewards]
        improve = tuple(dict.fromkeys(_known(name, known, "improve") for name in settings.improve))
        guarded = [*quality, *improve, *[REWARD] * (has_rewards and not metrics)]
        margins: dict[str, float | str] = {
            name: REWARD_MARGIN if name == REWARD else METRIC_MARGIN for name in guarded
        }
        margins |= {_known(name, known, "guard"): size for name, size in settings.guard.items()}
        if not margins:
            raise ConfigError(
                "The gate has nothing to guard. Give it labels and a quality metric such as "
                "ndcg@10, or events."
            )
        protected = {segment_key(entry.segment): entry.margin for entry in settings.protect}
        if len(protected) < len(settings.protect):
            raise ConfigError("gate.protect names a segment twice. Keep one entry for each.")
        return cls(margins, improve, {OVERALL: None, **protected})

    def margin(self, metric: str, segment: str) -> float | str:
        own = self.protected.get(segment)
        return self.margins[metric] if own is None else own


def check_settings(settings: GateSettings, metrics: Sequence[Any], *, has_rewards: bool) -> None:
    """Raise a `ConfigError` if the settings name what will not be measured, or guard nothing."""
    parsed = [parse_metric(metric) for metric in metrics]
    quality = [str(metric) for metric in parsed if metric.is_quality]
    Guards.resolve(settings, list(map(str, parsed)), quality, has_rewards=has_rewards)


def _known(name: str, known: Sequence[str], key: str) -> str:
    if name in known:
        return name
    try:
        canonical = str(parse_metric(name))
    except UsageError:
        canonical = name.strip().lower()
    if canonical in known:
        return canonical
    if canonical == REWARD:
        raise ConfigError(f"gate.{key} names {REWARD}, which needs events.")
    raise ConfigError(
        f"gate.{key} names {name!r}, which is not among the metrics ({', '.join(known) or 'none'})."
        f"{did_you_mean(name, known)}"
    )
