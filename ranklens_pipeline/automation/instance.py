"""The store's own Dagster instance, which `ranklens gate` writes and `ranklens ui` shows."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
import yaml
from dagster._core.storage.event_log import SqliteEventLogStorage

from ranklens_pipeline.automation.ticks import ABANDONED_AFTER
from ranklens_pipeline.config.project import Config
from ranklens_pipeline.storage.store import Store

_SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # The terminal would get every event of every run. The UI still does.
    "python_logs": {"python_log_level": "CRITICAL"},
    # No sensor asks twice, so a run that was interrupted or whose process died must be resumed.
    "run_retries": {"enabled": True, "max_retries": 2, "retry_on_asset_or_op_failure": False},
    "run_monitoring": {
        "enabled": True,
        "max_runtime_seconds": int(ABANDONED_AFTER.total_seconds()),
    },
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
}
_INDEX = "index"
_BUSY_SECONDS = 60


def dagster_home(config: Config) -> Path:
    """Return the instance's folder. It appears whole, so a killed run cannot leave half of it."""
    store = Store(config.store)
    home = store.folder / "dagster"
    if not home.exists():
        with store.draft() as draft:
            (draft / "dagster.yaml").write_text(yaml.safe_dump(_SETTINGS))
            dg.DagsterInstance.from_config(str(draft)).dispose()
            with suppress(OSError):  # Another process was first.
                draft.rename(home)
    return home


def open_instance(config: Config) -> dg.DagsterInstance:
    """Open the instance for a series of runs in this process."""
    home = dagster_home(config)
    event_log = {
        "module": __name__,
        "class": ConnectedEventLog.__name__,
        "config": {"base_dir": str(home / "history" / "runs")},
    }
    return dg.DagsterInstance.local_temp(str(home), overrides={"event_log_storage": event_log})


class ConnectedEventLog(SqliteEventLogStorage):
    """Dagster's event log, in the same files, over connections that stay open.

    Its own makes an engine, compiles the SQL and syncs the disk for each event, which takes longer
    than a small gate's work.
    """

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._engines: dict[str, sqlalchemy.Engine] = {}
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "ConnectedEventLog":
        return cls(inst_data=inst_data, **config_value)

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[Any]:
        assert run_id is not None
        if run_id not in self._engines:
            self._close(keep=_INDEX)
            with super().run_connection(run_id):  # This creates the file and its tables.
                pass
            url = self.conn_string_for_shard(run_id)
            engine = sqlalchemy.create_engine(url, connect_args={"timeout": _BUSY_SECONDS})
            # With SQLite's write-ahead log, a power cut can lose events but not damage the file.
            sqlalchemy.event.listen(
                engine, "connect", lambda opened, _: opened.execute("PRAGMA synchronous = NORMAL")
            )
            self._engines[run_id] = engine
        return self._engines[run_id].begin()

    def index_connection(self) -> AbstractContextManager[Any]:
        return self.run_connection(_INDEX)

    def dispose(self) -> None:
        self._close()
        super().dispose()

    def _close(self, keep: str | None = None) -> None:
        for shard in self._engines.keys() - {keep}:
            self._engines.pop(shard).dispose()
