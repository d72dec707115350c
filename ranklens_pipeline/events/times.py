"""Instants as microseconds since 1970 UTC, which is how the SQL holds them."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo

from ranklens_pipeline.errors import UsageError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def microseconds(moment: datetime | timedelta) -> int:
    duration = moment - EPOCH if isinstance(moment, datetime) else moment
    return duration // timedelta(microseconds=1)


def moment_of(instant: int) -> datetime:
    return EPOCH + timedelta(microseconds=instant)


def day_of(instant: int, zone: str) -> date:
    return moment_of(instant).astimezone(ZoneInfo(zone)).date()


# A day must not lose rows to 1970, where a missing time logged as 0 lands, and so does 20260901.
EARLIEST_DAILY = microseconds(datetime(1971, 1, 1, tzinfo=UTC))
# Later times are mistakes, such as 20260901120000 read as milliseconds.
LATEST = microseconds(datetime(2200, 1, 1, tzinfo=UTC))


@dataclass(frozen=True)
class Period:
    """The instants from `start` up to, and without, `end`."""

    start: int
    end: int

    @classmethod
    def of_day(cls, day: date, zone: str) -> Self:
        """A day runs from midnight to midnight, so it may have 23 or 25 hours."""
        if day >= moment_of(LATEST).date():
            raise UsageError(f"{day} is too late. Give a day before {moment_of(LATEST).year}.")
        days = (day, day + timedelta(days=1))
        return cls(*(microseconds(datetime.combine(d, time(), ZoneInfo(zone))) for d in days))

    def widened(self, before: timedelta, after: timedelta) -> Self:
        return type(self)(self.start - microseconds(before), self.end + microseconds(after))

    def condition(self, instant_sql: str) -> str:
        return f"{instant_sql} BETWEEN {self.start} AND {self.end - 1}"
