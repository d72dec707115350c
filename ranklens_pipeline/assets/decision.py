"""The `release_decision` asset, whose blocking check passes only on `ship`."""

from collections.abc import Iterator

import dagster as dg

from ranklens_pipeline.assets import metadata
from ranklens_pipeline.assets.gate import Gate
from ranklens_pipeline.assets.tables import Event, as_asset, is_backfill, step_errors
from ranklens_pipeline.pipeline import Pipeline, notify
from ranklens_pipeline.pipeline.decision import decide_candidate
from ranklens_pipeline.pipeline.steps import RELEASE_DECISION

SHIP_CHECK = "may_ship"


def decision_asset(gate: Gate) -> dg.AssetsDefinition:
    checks = {SHIP_CHECK: "The verdict is `ship`. Assets downstream run only if it is."}

    def release_decision(context: dg.AssetExecutionContext) -> Iterator[Event]:
        pipeline: Pipeline = getattr(context.resources, gate.name("pipeline"))
        with step_errors():
            record = decide_candidate(pipeline, context.partition_key)
        if not is_backfill(context.run):
            notify.decided(pipeline, record, context.run.run_id)
        yield dg.MaterializeResult(
            data_version=dg.DataVersion(record.id), metadata=metadata.of_decision(record)
        )
        yield dg.AssetCheckResult(
            check_name=SHIP_CHECK,
            passed=record.verdict == "ship",
            description=metadata.description([f"{record.verdict}:", *record.reasons]),
            metadata=metadata.of_verdict(record),
        )
        if record.verdict == "invalid":
            # Whoever handles the failed run then records the same decision, not a second one.
            raise dg.Failure("\n".join(record.reasons), allow_retries=False)

    return as_asset(release_decision, gate, RELEASE_DECISION, checks)
