"""Alerts on disk until every channel has them, and the incidents that are open.

An alert is stored before it is sent and marked afterwards. So none is lost, and one is repeated
only if its receiver took it without saying so in time, or the process died at that moment.
"""

import json
import logging
import os
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from ranklens_pipeline.alerts.alert import Alert, Link
from ranklens_pipeline.config.alerts import AlertSettings
from ranklens_pipeline.errors import ConfigError

log = logging.getLogger(__name__)

RETRY_PAUSES = (0.25, 1.0)
"""Seconds before each further attempt of one delivery. Later deliveries try again."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS alerts (number INTEGER PRIMARY KEY, key TEXT UNIQUE, content TEXT);
CREATE TABLE IF NOT EXISTS waiting (
    number INTEGER, channel TEXT, recipients TEXT DEFAULT '[]', error TEXT,
    PRIMARY KEY (number, channel)
);
CREATE TABLE IF NOT EXISTS topics (topic TEXT PRIMARY KEY, state TEXT, number INTEGER);
"""


@dataclass(frozen=True)
class Waiting:
    """An alert that one channel has yet to get."""

    number: int
    channel: str
    alert: Alert
    recipients: list[str]
    error: str | None


class Outbox:
    """The alerts of one store. Any number of processes may use it at once."""

    def __init__(self, folder: str | os.PathLike[str], channels: Sequence[AlertSettings]) -> None:
        self._folder = Path(folder)
        # Named by position, so that what waits survives the correction of an address.
        seen: Counter[str] = Counter()
        self.channels = {}
        for channel in channels:
            seen[channel.kind] += 1
            self.channels[f"{channel.kind}-{seen[channel.kind]}"] = channel

    def post(self, alert: Alert) -> None:
        """Queue an alert, unless one with its key was ever posted."""
        with self._transaction() as database:
            self._queue(database, alert)

    def open(self, topic: str, alert: Alert, *, state: str = "") -> None:
        """Queue an alert that opens a topic, unless the topic is open in the same state."""
        with self._transaction() as database:
            row = database.execute("SELECT state FROM topics WHERE topic = ?", [topic]).fetchone()
            if row != (state,) and (number := self._queue(database, alert)):
                database.execute("REPLACE INTO topics VALUES (?, ?, ?)", [topic, state, number])

    def close(self, topic: str, title: str, *lines: str, links: Sequence[Link] = ()) -> None:
        """Queue an all-clear for those who got the topic's alert, if the topic is open."""
        with self._transaction() as database:
            if opening := self._open_topics(database).get(topic):
                database.execute("DELETE FROM topics WHERE topic = ?", [topic])
                all_clear = Alert(
                    kind=opening.kind,
                    title=title,
                    lines=lines,
                    links=tuple(links),
                    details=opening.details,
                    resolves=opening.id,
                )
                self._queue(database, all_clear)

    def open_topics(self) -> dict[str, Alert]:
        """Return each open topic with the alert that opened it."""
        with self._transaction() as database:
            return self._open_topics(database)

    def waiting(self) -> list[Waiting]:
        """Return what the configured channels have yet to get, oldest first."""
        with self._transaction() as database:
            rows = database.execute(
                "SELECT number, channel, content, recipients, error "
                "FROM waiting JOIN alerts USING (number) ORDER BY number, channel"
            ).fetchall()
        return [
            Waiting(number, channel, Alert.from_json(content), json.loads(recipients), error)
            for number, channel, content, recipients, error in rows
            if channel in self.channels
        ]

    def deliver(self) -> list[Waiting]:
        """Send what waits, and return what still does. A receiver's failure is only logged."""
        if channels := {waiting.channel for waiting in self.waiting()}:
            # Side by side, so that a receiver that hangs holds up no other.
            with ThreadPoolExecutor(len(channels)) as threads:
                list(threads.map(self._deliver_to, channels))
        return self.waiting()

    def _deliver_to(self, channel: str) -> None:
        timeout = self.channels[channel].destination.timeout
        with suppress(Timeout), FileLock(self._folder / f"{channel}.lock", timeout=timeout):
            for waiting in self.waiting():
                # After an outage the rest wait too, which keeps an all-clear behind its alert.
                if waiting.channel == channel and not self._send(waiting):
                    return

    def _send(self, waiting: Waiting) -> bool:
        """Record the outcome of a few attempts, and return whether the receiver is up."""
        from ranklens_pipeline.alerts.channels import DeliveryError, send

        channel, alert = self.channels[waiting.channel], waiting.alert
        if channel.label:
            alert = replace(alert, title=f"[{channel.label}] {alert.title}")
        deadline, pauses = time.monotonic() + channel.destination.timeout, list(RETRY_PAUSES)
        while True:
            try:
                send(alert, channel.destination, waiting.recipients)
            except DeliveryError as error:
                if error.is_outage and pauses and time.monotonic() < deadline:
                    time.sleep(pauses.pop(0))
                    continue
                log.warning("An alert waits for %s: %s.", waiting.channel, error)
                recipients = json.dumps(error.recipients or waiting.recipients)
                self._mark(
                    waiting, "UPDATE waiting SET error = ?, recipients = ?", str(error), recipients
                )
                return not error.is_outage
            self._mark(waiting, "DELETE FROM waiting")
            return True

    def _mark(self, waiting: Waiting, statement: str, *values: str) -> None:
        with self._transaction() as database:
            row = [*values, waiting.number, waiting.channel]
            database.execute(f"{statement} WHERE number = ? AND channel = ?", row)

    def _queue(self, database: sqlite3.Connection, alert: Alert) -> int | None:
        secrets = [name for channel in self.channels.values() for name in channel.secret_variables]
        content = alert.fit_to_send(secrets).to_json()
        added = database.execute(
            "INSERT OR IGNORE INTO alerts (key, content) VALUES (?, ?)", [alert.key, content]
        )
        if not added.rowcount:
            return None
        database.executemany(
            "INSERT INTO waiting (number, channel) VALUES (?, ?)",
            [
                (added.lastrowid, name)
                for name, to in self.channels.items()
                if alert.kind in (*to.only, "test")
            ],
        )
        return added.lastrowid

    @staticmethod
    def _open_topics(database: sqlite3.Connection) -> dict[str, Alert]:
        rows = database.execute("SELECT topic, content FROM topics JOIN alerts USING (number)")
        return {topic: Alert.from_json(content) for topic, content in rows}

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        path = self._folder / "outbox.sqlite"
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=30)) as database, database:
                database.executescript(f"BEGIN IMMEDIATE; {_SCHEMA}")
                yield database
        except sqlite3.DatabaseError as error:
            raise ConfigError(
                f"{path} cannot be used: {error}. Free some disk space, or delete it if it is "
                "damaged; alerts that were waiting are then lost, and open ones are sent again."
            ) from None
