"""Reading a metric's name: `ndcg@10`, `map(rel=2)@100`, `ndcg_cut.10`, `my_module:my_metric@5`."""

import inspect
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ranklens_pipeline.errors import UsageError, did_you_mean
from ranklens_pipeline.inputs.columns import excerpt
from ranklens_pipeline.metrics import registry
from ranklens_pipeline.metrics.metric import Metric
from ranklens_pipeline.metrics.registry import Definition, MetricFunction

MetricLike = str | MetricFunction | Metric
Folder = str | os.PathLike[str] | None

MAX_NAME_LENGTH = 500

_NAME = re.compile(
    r"(?P<base>[a-z_][\w.-]*(:\w+)?)(\((?P<before>[^()]*)\))?"
    r"(@(?P<cutoff>\d{1,9}))?(\((?P<after>[^()]*)\))?",
    re.IGNORECASE | re.ASCII,
)
_NUMBER = r"[+-]?(\d{1,20}\.?\d*|\.\d+)(e[+-]?\d{1,2})?"
_OUTSIDE_BRACKETS = r"(?![^{(]*[})])"
_IR_MEASURES_GAINS = {"log2": "linear", "exp-log2": "exp", "exponential": "exp"}
_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "rel": ("a number above 0", lambda value: _is_number(value) and value > 0),
    "max_rel": ("a number above 0", lambda value: _is_number(value) and value > 0),
    "p": ("a number between 0 and 1", lambda value: _is_number(value) and 0 < value < 1),
    "gain": (
        "linear, exp, or grades with their gains as in {1:1,2:10}, none negative",
        lambda value: (
            value in ("linear", "exp") or (isinstance(value, tuple) and min(map(min, value)) >= 0)
        ),
    ),
}


class Spelling(NamedTuple):
    """The parts of a metric's name."""

    base: str
    parameters: dict[str, Any]
    cutoff: int | None


def parse_metric(metric: MetricLike, *, folder: Folder = None) -> Metric:
    """Return the metric that a name or a function stands for.

    The module of `module:function` may lie in `folder`, by default the working directory.
    """
    if isinstance(metric, Metric):
        return metric
    if not isinstance(metric, str):
        return _chosen(registry.definition_of(metric), {}, None)
    base, parameters, cutoff = spelling(metric)
    if ":" in base:
        return _chosen(registry.referenced_definition(base, folder), parameters, cutoff)
    definition = registry.known_definition(base)
    # trec_eval joins the cutoff on: P.10, P_10.
    joined = re.fullmatch(r"(.+)[._](\d{1,9})", base)
    if not definition and joined and cutoff is None:
        definition = registry.known_definition(joined[1])
        cutoff = int(joined[2]) if definition else None
    definition = definition or registry.installed_definition(base)
    if not definition:
        raise _unknown(joined[1] if joined else base)
    return _chosen(definition, parameters, cutoff)


def parse_metrics(
    metrics: MetricLike | Iterable[MetricLike], *, folder: Folder = None
) -> tuple[Metric, ...]:
    """Return distinct metrics, in order. A text may list several: `ndcg@10,map` or `P.5,10`."""
    entries = (
        metrics if isinstance(metrics, Iterable) and not isinstance(metrics, str) else [metrics]
    )
    parsed: dict[str, Metric] = {}
    for entry in entries:
        for name in split_names(entry) if isinstance(entry, str) else [entry]:
            metric = parse_metric(name, folder=folder)
            if parsed.setdefault(str(metric), metric) != metric:
                raise UsageError(
                    f"Two metrics are named {metric}. Give each function its own name."
                )
    if not parsed:
        raise UsageError("No metric was given. Name at least one, such as ndcg@10.")
    return tuple(parsed.values())


def split_names(text: str) -> list[str]:
    """Return the names in a list with commas, where a bare number is one more cutoff."""
    _require_short(text)
    names: list[str] = []
    for part in map(str.strip, re.split(f",{_OUTSIDE_BRACKETS}", text)):
        before = re.fullmatch(r"(.+[@._])\d+", names[-1]) if names and part.isdigit() else None
        names.append(before[1] + part if before else part)
    return [name for name in names if name]


def spelling(name: str) -> Spelling:
    """Split a name into its parts, without looking it up."""
    _require_short(name)
    parts = _NAME.fullmatch(re.sub(r"\s*([@(),={}:])\s*", r"\1", name.strip()))
    if not parts:
        raise UsageError(
            f"{excerpt(name)} is not a metric's name. Write one as ndcg@10 or map(rel=2)@100."
        )
    parameters: dict[str, Any] = {}
    inside = f"{parts['before'] or ''},{parts['after'] or ''}"
    for entry in filter(None, re.split(f",{_OUTSIDE_BRACKETS}", inside)):
        key, has_value, value = entry.partition("=")
        if key.lower() in parameters:
            raise UsageError(f"{excerpt(name)} sets {key} twice. Keep one.")
        parameters[key.lower()] = _value(value, name) if has_value else True
    return Spelling(parts["base"], parameters, int(parts["cutoff"]) if parts["cutoff"] else None)


def check_parameter(name: str, key: str, value: Any) -> None:
    """Refuse a value that a built-in metric's parameter cannot take."""
    allowed, holds = _RULES[key]
    if not holds(value):
        raise UsageError(f"{name}'s {key} must be {allowed}.")


def _chosen(definition: Definition, given: dict[str, Any], cutoff: int | None) -> Metric:
    name, defaults = definition.name, definition.keywords
    defaults.pop("k", None)
    judged_only = given.pop("judged_only", False)
    if not isinstance(judged_only, bool):
        raise UsageError(f"{name}'s judged_only must be true or false.")
    if cutoff == 0:
        raise UsageError(f"{name}'s cutoff must be 1 or more.")
    is_built_in = Metric(definition).is_built_in
    given = _in_our_words(given) if is_built_in and "gain" in defaults else given
    for key, value in given.items():
        if key not in defaults:
            known = [*defaults, "judged_only"]
            raise UsageError(
                f"{name} has no parameter {key!r}; it takes {', '.join(known)}, and a cutoff as "
                f"{name}@10.{did_you_mean(key, known)}"
            )
        if is_built_in:
            check_parameter(name, key, value)
    if is_built_in and {"rel", "max_rel"} <= given.keys():
        raise UsageError(f"{name} is binary with rel, or graded with max_rel. Give one of them.")
    for key, default in defaults.items():
        if default is inspect.Parameter.empty and key not in given:
            raise UsageError(
                f"{name} needs a value for {key!r}, as in {name}({key}=1). "
                "A metric's first argument is the RankedLists."
            )
    changed = sorted((key, value) for key, value in given.items() if value != defaults[key])
    return Metric(definition, cutoff, tuple(changed), judged_only)


def _in_our_words(given: dict[str, Any]) -> dict[str, Any]:
    """ir_measures writes `dcg='exp-log2'` and `gains={...}`."""
    gains = [given.pop(key) for key in ("gain", "gains", "dcg") if key in given]
    if len(gains) > 1:
        raise UsageError("gain, gains and dcg set the same thing. Give one of them.")
    for gain in gains:
        gain = gain.lower() if isinstance(gain, str) else gain
        given["gain"] = _IR_MEASURES_GAINS.get(gain, gain)
    return given


def _value(text: str, name: str) -> Any:
    text = text.strip("'\"")
    pair = f"{_NUMBER}:{_NUMBER}"
    if re.fullmatch(rf"\{{{pair}(,{pair})*\}}", text, re.ASCII):
        pairs = (entry.split(":") for entry in text[1:-1].split(","))
        return tuple(sorted({float(key): float(item) for key, item in pairs}.items()))
    if re.fullmatch(_NUMBER, text, re.ASCII):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    if not re.fullmatch(r"[\w.-]+", text):
        raise UsageError(f"In {excerpt(name)}, {excerpt(text)} is not a number or a word.")
    return {"true": True, "false": False}.get(text.lower(), text)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _require_short(name: str) -> None:
    if len(name) > MAX_NAME_LENGTH:
        raise UsageError(f"{excerpt(name)} is over {MAX_NAME_LENGTH} characters long.")


def _unknown(name: str) -> UsageError:
    if name.lower() == "rbo":
        return UsageError(
            "rbo compares two runs and takes no labels. Use `ranklens eval --reference`, or rbo()."
        )
    return UsageError(
        f"There is no metric {excerpt(name)}.{did_you_mean(name, registry.all_names())} Built in: "
        f"{', '.join(registry.BUILT_IN)}. Name your own as module:function."
    )
