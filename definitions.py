"""What Dagster loads from a checkout: the gate in RANKLENS_CONFIG, else the demo's."""

from ranklens_pipeline.cli.project import config_or_demo
from ranklens_pipeline.definitions import standalone

defs = standalone(config_or_demo())
