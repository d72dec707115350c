"""A gate's assets with their jobs: one day of events, monitoring, and one candidate."""

from collections.abc import Iterable
from typing import Any

import dagster as dg

from ranklens_pipeline.assets.decision import decision_asset
from ranklens_pipeline.assets.gate import Gate
from ranklens_pipeline.assets.tables import stream_specs, table_asset
from ranklens_pipeline.pipeline.steps import (
    REGRESSIONS,
    RELEASE_DECISION,
    daily_tables,
    gate_tables,
)
from ranklens_pipeline.resources.duckdb import EngineResource
from ranklens_pipeline.resources.pipeline import pipeline_resource

# A job's full name is `gate.name(...)` of one of these.
DAILY, MONITOR, GATE = "daily", "monitor", "gate"

Downstream = dg.AssetsDefinition | dg.AssetKey | str


def gate_definitions(gate: Gate, downstream: Iterable[Downstream] = ()) -> dg.Definitions:
    """Return the assets, checks, resources and jobs that the configuration has inputs for."""

    def job(name: str, tables: Iterable[str], description: str, *theirs: Downstream) -> Any:
        return dg.define_asset_job(
            gate.name(name),
            selection=dg.AssetSelection.assets(*map(gate.key, tables), *theirs),
            description=description,
            # A process for each step would cost more than most steps do.
            executor_def=dg.in_process_executor,
            # Inputs may have changed before a retry, and unchanged tables are reused anyway.
            run_tags={"dagster/retry_strategy": "ALL_STEPS"},
        )

    jobs = [
        job(GATE, gate_tables(gate.steps), "Decide whether one candidate may ship.", *downstream)
    ]
    if gate.config.events:
        jobs.append(job(DAILY, daily_tables(gate.steps), "Join and aggregate one day of events."))
        jobs.append(job(MONITOR, [REGRESSIONS.name], "Look for drops in the online metrics."))
    tables = [
        table_asset(gate, step) for step in gate.steps.values() if step is not RELEASE_DECISION
    ]
    return dg.Definitions(
        assets=[*stream_specs(gate), *tables, decision_asset(gate)],
        jobs=jobs,
        resources={
            gate.name("duckdb"): EngineResource(),
            gate.name("pipeline"): pipeline_resource(gate.config, gate.name("duckdb")),
        },
    )
