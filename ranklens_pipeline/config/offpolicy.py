"""The `offpolicy` section: how clicks become an estimate of a ranker's reward."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ranklens_pipeline.config.base import Names, Section

DISCOUNT_PATTERN = r"(?i)^\s*(dcg|top)(?:k?@|-)([1-9][0-9]{0,5})\s*$"
ETA_UNCERTAINTY = 0.3
MAX_DEPTH = 1000
MAX_ETA = 50

ClickModel = Literal["position", "cascade"]
Method = Literal["harvest", "em", "regression_em"]
ESTIMATORS: dict[str, tuple[str, ...]] = {
    "position": ("ips", "snips", "policy_aware", "dr"),
    "cascade": ("cascade", "dr"),
}
"""The estimators of each click model."""

Share = Annotated[float, Field(ge=0, le=1)]
Probability = Annotated[float, Field(gt=0, le=1)]


class PropensitySettings(Section):
    """A curve that is given, as `eta` or `table`, or else estimated by `method`."""

    eta: Annotated[float, Field(ge=0, le=MAX_ETA)] | None = None
    table: Annotated[tuple[Probability, ...], Field(min_length=1)] | None = None
    measured: bool = False
    """The given curve comes from an experiment, so the gate does not vary it."""
    uncertainty: Annotated[float, Field(gt=0, le=2)] = ETA_UNCERTAINTY
    """How far the exponent of a given curve may be off."""
    method: Method = "harvest"
    by: Names = ()
    """Segment columns, each combination of which gets its own estimated curve."""
    depth: Annotated[int, Field(ge=1, le=MAX_DEPTH)] | None = None

    @property
    def is_given(self) -> bool:
        return self.eta is not None or self.table is not None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.eta is not None and self.table is not None:
            raise ValueError("give eta or table, not both")
        if self.is_given and (self.by or self.method != "harvest"):
            raise ValueError(
                "method and by are for an estimated curve; drop them, or eta and table"
            )
        if self.measured and not self.is_given:
            raise ValueError("measured describes a given curve; add eta or table")
        return self


class Limits(Section):
    """When an estimate is withheld, and when its weights count as degenerate."""

    min_support: Share = 0.8
    min_rows: Annotated[int, Field(ge=1)] = 100
    """The two limits on weights apply from this many weighted rows up."""
    min_ess_share: Share = 0.02
    max_weight_share: Share = 0.1
    min_propensity: Share = 0.001
    """As a share of the largest."""


def _spelled_out(propensity: Any) -> Any:
    if propensity == "estimate":
        return {}
    if isinstance(propensity, str | int | float | list):
        raise ValueError("write estimate, {eta: 1.0}, {table: [1, 0.6, 0.4]} or {method: em}")
    return propensity


class OffPolicySettings(Section):
    propensity: Annotated[PropensitySettings, BeforeValidator(_spelled_out)] = Field(
        default_factory=PropensitySettings
    )
    click_model: ClickModel = "position"
    discount: Annotated[str, Field(pattern=DISCOUNT_PATTERN)] = "dcg@10"
    clip: Annotated[float, Field(gt=0)] | None = None
    estimators: Names = ()
    """Those to report; all of the click model's if empty. The gate's own is not a choice."""
    limits: Limits = Field(default_factory=Limits)

    @model_validator(mode="after")
    def _fit_the_click_model(self) -> Self:
        known = ESTIMATORS[self.click_model]
        if unknown := [name for name in self.estimators if name not in known]:
            raise ValueError(
                f"the {self.click_model} model has no estimator {unknown[0]!r}; "
                f"choose from {', '.join(known)}"
            )
        if self.click_model == "cascade" and self.propensity.is_given:
            raise ValueError("the cascade model takes no propensity; drop one of the two")
        return self
