"""Dagster resources: thin wrappers of the engine and the pipeline."""
