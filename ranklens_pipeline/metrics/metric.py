"""A metric with its cutoff and parameters chosen."""

import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ranklens_pipeline.errors import RanklensError, UsageError
from ranklens_pipeline.inputs.arrays import Floats
from ranklens_pipeline.metrics.lists import RankedLists
from ranklens_pipeline.metrics.registry import BUILT_IN, Definition

ROUNDING = 1e-9


@dataclass(frozen=True, repr=False)
class Metric:
    """Call it on `RankedLists` for one value per list. `str` gives its canonical name."""

    definition: Definition
    cutoff: int | None = None
    parameters: tuple[tuple[str, Any], ...] = ()
    """Those that differ from their defaults, sorted."""
    judged_only: bool = False

    @property
    def bounds(self) -> tuple[float, float]:
        return self.definition.bounds

    @property
    def is_quality(self) -> bool:
        """False for a metric that describes the labels' coverage, not the ranker."""
        return self.definition.is_quality

    @property
    def depth(self) -> int | None:
        """How far down a list this looks; None for all of it."""
        return None if self.judged_only else self.cutoff

    @property
    def is_built_in(self) -> bool:
        return BUILT_IN.get(self.definition.name) == self.definition

    @property
    def source_file(self) -> str | None:
        """The file that holds a user's function. When it changes, stored values are stale."""
        function = inspect.unwrap(self.definition.function)
        module = inspect.getmodule(getattr(function, "func", function))
        return None if self.is_built_in else getattr(module, "__file__", None)

    def __call__(self, lists: RankedLists) -> Floats:
        lists = (lists.condensed() if self.judged_only else lists).cut(self.cutoff)
        if self.is_built_in:
            values = np.asarray(self.definition.function(lists, **self._keywords))
        else:
            values = self._users_values(lists)
        within_bounds: Floats = np.clip(values, *self.bounds)
        return within_bounds

    @cached_property
    def _keywords(self) -> dict[str, Any]:
        defaults = self.definition.keywords
        has_default = defaults.get("k") is not inspect.Parameter.empty
        wants_cutoff = "k" in defaults and not (has_default and self.cutoff is None)
        return {**dict(self.parameters), **({"k": self.cutoff} if wants_cutoff else {})}

    def _users_values(self, lists: RankedLists) -> Floats:
        # Other metrics read the same arrays, so a function that sorts in place gets its own.
        own = RankedLists(
            lists.grades.copy(), lists.offsets, lists.judged.copy(), lists.judged_offsets
        )
        try:
            values = np.asarray(self.definition.function(own, **self._keywords), np.float64)
        except RanklensError:
            raise
        except (Exception, SystemExit) as error:
            raise UsageError(f"The metric {self} raised {type(error).__name__}: {error}") from error
        if values.shape != (len(lists),):
            raise UsageError(
                f"The metric {self} returned shape {values.shape} for {len(lists)} lists. "
                "Return one number for each list."
            )
        low, high = self.bounds
        is_valid = np.isfinite(values) & (values >= low - ROUNDING) & (values <= high + ROUNDING)
        if not is_valid.all():
            raise UsageError(
                f"The metric {self} returned {values[~is_valid][0]}. Return a finite number from "
                f"{low:g} to {high:g} for each list; an unjudged document's grade is NaN."
            )
        return values

    def __str__(self) -> str:
        parameters = [*self.parameters, *([("judged_only", True)] if self.judged_only else [])]
        inside = ",".join(f"{key}={_spelled(value)}" for key, value in parameters)
        cutoff = "" if self.cutoff is None else f"@{self.cutoff}"
        return f"{self.definition.name}{f'({inside})' if inside else ''}{cutoff}"

    def __repr__(self) -> str:
        return f"Metric({str(self)!r})"


def _spelled(value: Any) -> str:
    if isinstance(value, tuple):
        return "{" + ",".join(f"{_spelled(key)}:{_spelled(item)}" for key, item in value) + "}"
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
