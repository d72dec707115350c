"""What a ranker would earn, estimated from clicks on the lists of others."""

from ranklens_pipeline.offpolicy.api import estimate, estimate_for_gate
from ranklens_pipeline.offpolicy.click_models import compare_click_models
from ranklens_pipeline.offpolicy.estimates import Estimates
from ranklens_pipeline.offpolicy.evidence import RewardEvidence
from ranklens_pipeline.offpolicy.fitting import fit_propensity
from ranklens_pipeline.offpolicy.labels import click_labels
from ranklens_pipeline.offpolicy.logged import estimate_logged
from ranklens_pipeline.offpolicy.propensity import Propensity
from ranklens_pipeline.offpolicy.simulation import Simulation, simulate

__all__ = [
    "Estimates",
    "Propensity",
    "RewardEvidence",
    "Simulation",
    "click_labels",
    "compare_click_models",
    "estimate",
    "estimate_for_gate",
    "estimate_logged",
    "fit_propensity",
    "simulate",
]
