"""The pipeline as a resource, so that the steps of one run see the same inputs."""

from collections.abc import Iterator

import dagster as dg

from ranklens_pipeline.config.project import Config
from ranklens_pipeline.pipeline import Pipeline
from ranklens_pipeline.pipeline.views import refresh_views

BATCH_TAG = "ranklens/batch"
"""Marks one of several runs whose caller refreshes the catalog and the overview afterwards."""


def pipeline_resource(config: Config, duckdb_key: str) -> dg.ResourceDefinition:
    @dg.resource(
        required_resource_keys={duckdb_key}, description="The gate's configuration and its store."
    )
    def pipeline(context: dg.InitResourceContext) -> Iterator[Pipeline]:
        duckdb = getattr(context.resources, duckdb_key)
        with Pipeline(config, connect=duckdb.get_connection) as opened:
            yield opened
            if context.run is None or BATCH_TAG not in context.run.tags:
                refresh_views(opened)

    return pipeline
