"""The notebook API. Each name loads its module on first use, so importing this is quick."""

import importlib
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "errors": ("ConfigError", "DataError", "RanklensError", "UsageError"),
    "inputs": ("Qrels", "Run", "qrels", "queries", "run"),
    "metrics": ("evaluate", "rbo", "register_metric"),
    "labels": ("agreement", "gold_sample", "merge_qrels"),
    "stats": ("compare",),
    "events": ("impressions_from_events",),
    "offpolicy": (
        "Propensity",
        "click_labels",
        "compare_click_models",
        "estimate",
        "estimate_logged",
        "simulate",
    ),
    "explain": ("diagnose", "explainer"),
    "gate": ("decide", "judging_queue"),
    "definitions": ("build_definitions",),
    "automation": ("run_gate",),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
