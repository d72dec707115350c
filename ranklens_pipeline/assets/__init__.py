"""Dagster assets and their checks. They wire the pipeline's tables and compute nothing."""
