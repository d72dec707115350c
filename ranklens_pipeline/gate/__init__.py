"""From evidence to a verdict. Names load on first use, so that `Verdict` alone imports quickly."""

import importlib
from typing import TYPE_CHECKING, Any

from ranklens_pipeline.gate.verdict import Verdict

if TYPE_CHECKING:
    from ranklens_pipeline.gate.decision import Decision, decide
    from ranklens_pipeline.gate.guards import check_settings
    from ranklens_pipeline.gate.judging import JudgingQueue, judging_queue
    from ranklens_pipeline.gate.unjudged import impute_unjudged

__all__ = [
    "Decision",
    "JudgingQueue",
    "Verdict",
    "check_settings",
    "decide",
    "impute_unjudged",
    "judging_queue",
]
_MODULE_OF = {
    "Decision": "decision",
    "decide": "decision",
    "check_settings": "guards",
    "JudgingQueue": "judging",
    "judging_queue": "judging",
    "impute_unjudged": "unjudged",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
