"""The `explain` section: how models are loaded, checked and explained."""

from pydantic import Field

from ranklens_pipeline.config.base import Section


class ExplainSettings(Section):
    """Settings of the models and their explanations."""

    metric: str | None = None
    """The metric to explain; by default the one that blocked the candidate, or came closest."""
    repeats: int = Field(default=5, ge=1, le=1000)
    """How often each feature is shuffled."""
    correlation: float | None = Field(default=None, gt=0, le=1)
    """Shuffle features together if they correlate at least this much within queries."""
    max_queries: int | None = Field(default=2000, ge=1)
    """Measure importance on a seeded sample of this many queries."""
    top: int = Field(default=10, ge=1)
    """How many of the queries that lost most are shown."""
    may_be_constant: tuple[str, ...] = ()
    """Features that are expected to be null or constant throughout the features table."""
    allow_pickle: bool = False
    """Load pickled models, which can run any code."""
