"""A configuration as Dagster definitions."""

from collections.abc import Iterable, Mapping, Sequence

import dagster as dg

from ranklens_pipeline.assets.gate import Gate, Upstream
from ranklens_pipeline.automation.jobs import Downstream, gate_definitions
from ranklens_pipeline.automation.triggers import trigger_definitions
from ranklens_pipeline.config.project import ConfigSource, config_or_demo, load_config


def build_definitions(
    config: ConfigSource = None,
    *,
    key_prefix: str | Sequence[str] = (),
    upstream: Mapping[str, Upstream | Iterable[Upstream]] | None = None,
    downstream: Iterable[Downstream] = (),
) -> dg.Definitions:
    """Return the assets, checks, jobs, schedules and sensors of one gate. No data is read.

    Args:
        config: A `ranklens.yaml`, or a mapping like it. By default the file that
            `RANKLENS_CONFIG` names, else the one in the working directory.
        key_prefix: Goes before every key and name, so that gates can share a code location.
        upstream: The team's own assets that write an input, by the asset that reads it:
            `{"candidate_run": trained_model, "show_events": search_export}`.
        downstream: The team's own assets that depend on `release_decision`. They join the gate's
            job, where they run only after `ship`.
    """
    gate = Gate(load_config(config), key_prefix=key_prefix, upstream=upstream)
    core = gate_definitions(gate, downstream)
    return dg.Definitions.merge(core, trigger_definitions(gate, core))


def standalone() -> dg.Definitions:
    """Return a code location of one gate alone: that of `RANKLENS_CONFIG`, else the demo's."""
    executor = dg.Definitions(executor=dg.in_process_executor)
    return dg.Definitions.merge(build_definitions(config_or_demo()), executor)
