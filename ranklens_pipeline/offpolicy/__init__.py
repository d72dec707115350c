"""What a ranker would earn, estimated from clicks on the lists of others."""

from ranklens_pipeline.offpolicy.evidence import RewardEvidence
from ranklens_pipeline.offpolicy.simulation import Simulation, simulate

__all__ = ["RewardEvidence", "Simulation", "simulate"]
