"""What Dagster loads from a checkout: the gate in RANKLENS_CONFIG, else the demo's."""

from ranklens_pipeline.definitions import standalone

defs = standalone()
