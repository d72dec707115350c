"""A gate's schedules and sensors. All of them start switched on."""

import dagster as dg

from ranklens_pipeline.assets.gate import Gate
from ranklens_pipeline.automation.candidate_triggers import gate_schedule, ranker_sensor
from ranklens_pipeline.automation.day_triggers import daily_schedule, day_sensor
from ranklens_pipeline.automation.failure_triggers import failure_sensor, outbox_sensor


def trigger_definitions(gate: Gate, core: dg.Definitions) -> dg.Definitions:
    """Return the triggers of the jobs in `core`."""
    schedules = []
    sensors = [ranker_sensor(gate), failure_sensor(gate)]
    if gate.config.schedule:
        schedules.append(gate_schedule(gate))
    if gate.config.events:
        schedules.append(daily_schedule(gate))
        sensors.append(day_sensor(gate, {job.name: job for job in core.jobs or ()}))
    if gate.config.alerts:
        sensors.append(outbox_sensor(gate))
    return dg.Definitions(schedules=schedules, sensors=sensors)
