"""Airflow 3 operators. They run the same jobs as `ranklens gate`, in the task's process.

Airflow parses a DAG again and again, so the pipeline is imported only when a task runs.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from airflow.sdk import Asset, BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from ranklens_pipeline.errors import ConfigError, DataError, UsageError

DAYS = Asset("ranklens_days")
"""Updated when the newest day of events has passed its checks."""
SHIPPED = Asset("ranklens_shipped")
"""Updated on `ship`, and on no other verdict."""


class _Operator(BaseOperator):  # type: ignore[misc]
    template_fields: Sequence[str] = ("config",)

    def __init__(self, *, config: str | os.PathLike[str], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.config = os.fspath(config)

    def _publish(self, context: Context, outcome: dict[str, Any]) -> dict[str, Any]:
        for outlet in self.outlets:
            if isinstance(outlet, Asset):
                context["outlet_events"][outlet].extra = outcome
        return outcome


class RanklensDaysOperator(_Operator):
    """Builds the closed days that are missing or stale, then looks for regressions.

    It fails if the newest day is not usable. A retry finds events that came late.
    """

    def __init__(self, *, outlets: Sequence[Any] = (DAYS,), **arguments: Any) -> None:
        super().__init__(outlets=list(outlets), **arguments)

    def execute(self, context: Context) -> dict[str, Any]:
        from ranklens_pipeline.automation import run_days

        with _without_futile_retries():
            return self._publish(context, {"days": run_days(self.config)})


class RanklensGateOperator(_Operator):
    """Decides on one candidate, or on all, and succeeds only if each may ship.

    `block` and `inconclusive` end the task without retries, as `otherwise` says. `invalid` fails
    it with retries, since the data may be mended. In every case the XComs `verdict` (the worst)
    and `decisions` are there for the tasks downstream.
    """

    template_fields: Sequence[str] = ("config", "candidate")

    def __init__(
        self,
        *,
        candidate: str | None = None,
        otherwise: Literal["fail", "skip"] = "fail",
        outlets: Sequence[Any] = (SHIPPED,),
        **arguments: Any,
    ) -> None:
        if otherwise not in ("fail", "skip"):
            raise UsageError(f"otherwise must be 'fail' or 'skip', not {otherwise!r}.")
        super().__init__(outlets=list(outlets), **arguments)
        self.candidate = candidate
        self.otherwise = otherwise

    def execute(self, context: Context) -> dict[str, Any]:
        from ranklens_pipeline.automation import run_gate
        from ranklens_pipeline.gate.verdict import Verdict

        with _without_futile_retries():
            outcome = run_gate(self.config, self.candidate)
        verdict = next(each.value for each in Verdict if each.exit_code == outcome.exit_code)
        result = {"verdict": verdict, "decisions": outcome.rows}
        for key, value in result.items():
            context["ti"].xcom_push(key=key, value=value)

        summary = "\n".join(
            f"{record.candidate}: {record.verdict}. {' '.join(record.reasons)} See {record.report}"
            for record in outcome.decisions
        )
        if verdict == "invalid":
            raise DataError(summary)
        if verdict != "ship":
            raise (AirflowSkipException if self.otherwise == "skip" else AirflowFailException)(
                summary
            )
        self.log.info("%s", summary)
        return self._publish(context, result)


@contextmanager
def _without_futile_retries() -> Iterator[None]:
    try:
        yield
    except (ConfigError, UsageError) as error:
        raise AirflowFailException(str(error)) from None
