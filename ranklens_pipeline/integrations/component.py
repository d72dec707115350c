"""A gate as a Dagster component, for a `defs.yaml`."""

import dagster as dg
from pydantic import Field

from ranklens_pipeline.config.project import FILE_NAME
from ranklens_pipeline.definitions import build_definitions


class RanklensGate(dg.Component, dg.Model, dg.Resolvable):
    """A release gate for rankers, with its assets, checks, jobs, schedules and sensors."""

    config: str = Field(
        default=FILE_NAME, description="The gate's configuration file, relative to this folder."
    )
    key_prefix: str | None = Field(
        default=None,
        description="Goes before every key and name, so that gates can share a code location.",
        examples=["search", "shop/search"],
    )
    upstream: dict[str, str | list[str]] | None = Field(
        default=None,
        description="The keys of your assets that write an input, by the asset that reads it.",
        examples=[{"candidate_run": "trained_model"}],
    )
    downstream: list[str] | None = Field(
        default=None,
        description="The keys of your assets that join the gate's job, and run only after `ship`.",
        examples=[["promote_model"]],
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_definitions(
            context.path / self.config,
            key_prefix=self.key_prefix or (),
            upstream=self.upstream,
            downstream=self.downstream or (),
        )
