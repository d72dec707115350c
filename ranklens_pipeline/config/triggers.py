"""The `triggers` section: when the schedules and sensors act."""

from datetime import timedelta
from typing import Self

from pydantic import model_validator

from ranklens_pipeline.config.base import Section
from ranklens_pipeline.config.events import Duration

LONGEST_DELAY = timedelta(hours=20)


class TriggerSettings(Section):
    interval: Duration = timedelta(seconds=30)
    """Between two looks of a sensor."""
    settle: Duration = timedelta(seconds=30)
    """A file that changed more recently counts as still being written."""
    events_delay: Duration = timedelta(hours=3)
    """From the close of a day to its run, for the export of its events to finish."""

    @model_validator(mode="after")
    def _fit_a_day(self) -> Self:
        if self.events_delay > LONGEST_DELAY:
            raise ValueError("events_delay can be 20h at most: the next day closes soon after")
        return self
