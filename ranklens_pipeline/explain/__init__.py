"""Why a model ranks as it does, and why a candidate ranks worse than the baseline."""

from ranklens_pipeline.explain.diagnosis import diagnose
from ranklens_pipeline.explain.explanations import Explainer, explainer
from ranklens_pipeline.explain.exports import export_check
from ranklens_pipeline.explain.health import feature_checks
from ranklens_pipeline.explain.models import MODEL_SUFFIXES, load_model
from ranklens_pipeline.explain.models.base import Model
from ranklens_pipeline.explain.results import Diagnosis, Importance, PairExplanation, WorstQueries
from ranklens_pipeline.explain.scoring import model_run, within_features

__all__ = [
    "MODEL_SUFFIXES",
    "Diagnosis",
    "Explainer",
    "Importance",
    "Model",
    "PairExplanation",
    "WorstQueries",
    "diagnose",
    "explainer",
    "export_check",
    "feature_checks",
    "load_model",
    "model_run",
    "within_features",
]
