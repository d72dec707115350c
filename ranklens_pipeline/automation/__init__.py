"""Jobs, schedules and sensors, and running them without a daemon."""

from ranklens_pipeline.automation.launch import run_days, run_gate

__all__ = ["run_days", "run_gate"]
