"""Metrics by name: the built-in ones, and those that users register, install or point to."""

import importlib
import inspect
import math
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.metrics import kernels

ENTRY_POINT_GROUP = "ranklens.metrics"

MetricFunction = Callable[..., ArrayLike]


@dataclass(frozen=True)
class Definition:
    """A metric before its cutoff and parameters are chosen."""

    name: str
    function: MetricFunction
    bounds: tuple[float, float] = (-math.inf, math.inf)
    is_quality: bool = True

    @property
    def keywords(self) -> dict[str, Any]:
        """The parameters after the lists, with their defaults."""
        parameters = list(inspect.signature(self.function).parameters.values())[1:]
        return {p.name: p.default for p in parameters if p.kind < p.VAR_KEYWORD}


_SHARE = (0.0, 1.0)
BUILT_IN = {
    definition.name: definition
    for definition in (
        Definition("ndcg", kernels.ndcg, _SHARE),
        Definition("dcg", kernels.dcg, (0.0, math.inf)),
        Definition("map", kernels.average_precision, _SHARE),
        Definition("mrr", kernels.reciprocal_rank, _SHARE),
        Definition("precision", kernels.precision, _SHARE),
        Definition("recall", kernels.recall, _SHARE),
        Definition("f1", kernels.f1, _SHARE),
        Definition("success", kernels.success, _SHARE),
        Definition("rprec", kernels.r_precision, _SHARE),
        Definition("bpref", kernels.bpref, _SHARE),
        Definition("err", kernels.err, _SHARE),
        Definition("rbp", kernels.rbp, _SHARE),
        Definition("rbp_residual", kernels.rbp_residual, _SHARE, is_quality=False),
        Definition("judged", kernels.judged, _SHARE, is_quality=False),
    )
}
ALIASES = {
    alias: name
    for name, aliases in {
        "ndcg": ("ndcg_cut",),
        "map": ("ap", "map_cut"),
        "mrr": ("rr", "recip_rank"),
        "precision": ("p", "set_p", "setp"),
        "recall": ("r", "set_recall", "setr"),
        "f1": ("set_f", "setf"),
        "success": ("hit_rate",),
        "rprec": ("r_precision", "r-precision"),
        "rbp_residual": ("rbp_resid",),
    }.items()
    for alias in aliases
}
_COLUMNS = ("query_id", "answered", "seed")
_registered: dict[str, Definition] = {}


def register_metric(
    function: MetricFunction | None = None,
    *,
    name: str | None = None,
    bounds: tuple[float, float] = (-math.inf, math.inf),
    is_quality: bool = True,
) -> Any:
    """Give a function of `RankedLists` a name among the metrics. Works as a decorator.

    Higher must be better. `bounds` are its lowest and highest possible values, which the gate's
    guards rest on. A metric that only describes a run is not `is_quality`, and is never guarded.
    """
    if function is None:
        return partial(register_metric, name=name, bounds=bounds, is_quality=is_quality)
    name = (name or _own_name(function)).lower()
    if name in (*BUILT_IN, *ALIASES, *_COLUMNS) or not re.fullmatch(r"[a-z]\w*", name):
        raise UsageError(f"{name!r} is built in, or not a plain word. Choose another name.")
    if not bounds[0] < bounds[1]:
        raise UsageError(f"The bounds of {name} must be (lowest, highest), not {bounds}.")
    low, high = map(float, bounds)
    _registered[name] = Definition(name, function, (low, high), is_quality)
    return function


def definition_of(function: Any, name: str | None = None) -> Definition:
    """Return a user's function with what was registered about it."""
    name = name or _own_name(function)
    if not callable(function):
        raise UsageError(f"{name} is not a metric. Give a name such as ndcg@10, or a function.")
    for known in _registered.values():
        if known.function is function:
            is_reference = name != _own_name(function)
            return Definition(
                name if is_reference else known.name, function, known.bounds, known.is_quality
            )
    return Definition(name, function)


def known_definition(name: str) -> Definition | None:
    """Return a built-in or registered metric."""
    name = name.lower()
    return BUILT_IN.get(ALIASES.get(name, name)) or _registered.get(name)


def installed_definition(name: str) -> Definition | None:
    """Return a metric that a package declares as an entry point."""
    for entry in _entry_points():
        if entry.name.lower() == name.lower():
            return definition_of(_imported(name, entry.load), name.lower())
    return None


def referenced_definition(reference: str, folder: str | os.PathLike[str] | None) -> Definition:
    """Return `module:function`. The module is installed, or lies in `folder`."""
    module, _, function = reference.partition(":")
    place = str(Path(folder or ".").resolve())
    sys.path.append(place)
    importlib.invalidate_caches()
    try:
        found = _imported(reference, lambda: getattr(importlib.import_module(module), function))
    finally:
        sys.path.remove(place)
    return definition_of(found, reference)


def all_names() -> list[str]:
    return [*BUILT_IN, *_registered, *(entry.name for entry in _entry_points()), *ALIASES]


def _entry_points() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)


def _imported(name: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    # A script that exits on import must not end the gate with the exit code of `ship`.
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"The metric {name} cannot be loaded: {type(error).__name__}: {error}."
        ) from error


def _own_name(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", None) or repr(function))
