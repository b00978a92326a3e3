"""The monitor's memory, in SQLite: alarm states, events, and which events each output still owes.

An event and the state that it leads to are saved in one transaction, before the event is sent. If the disk refuses,
the work waits in memory and the monitor goes on.
"""

import json
import logging
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from bearing_edge.errors import InputError
from bearing_edge.monitor.alarms import Alarms

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
Event = dict[str, Any]
_EVENTS_KEPT = 100_000
_SCHEMA = (
    "CREATE TABLE alarms (point TEXT PRIMARY KEY, state TEXT NOT NULL)",
    "CREATE TABLE events (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL, event TEXT NOT NULL)",
    "CREATE TABLE outbox (id TEXT, sink TEXT, PRIMARY KEY (id, sink))",
    "CREATE TABLE files (point TEXT, file TEXT, PRIMARY KEY (point, file))",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Store:
    def __init__(self, folder: Path, sinks: Sequence[str]) -> None:
        self.alarms: dict[str, Alarms] = defaultdict(Alarms)
        self.files: dict[str, set[str]] = defaultdict(set)  # as of the start
        self.outbox: dict[str, dict[str, Event]] = {sink: {} for sink in sinks}
        self.failures, self._failing = 0, False
        self._saved: dict[str, bytes] = {}
        self._writes: list[tuple[str, tuple[Any, ...]]] = []
        path = folder / "monitor.sqlite"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # A lock that the system lets go of when the process dies, and that leaves the events open to readers.
            self._lock = sqlite3.connect(
                folder / "monitor.lock", timeout=1, isolation_level=None, check_same_thread=False
            )
            self._lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            raise InputError(f"{folder} can't be locked ({error}). Is another monitor using it?") from error
        try:
            self._database = sqlite3.connect(path, timeout=0.2, isolation_level=None, check_same_thread=False)
            self._load(path)
        except (sqlite3.Error, msgspec.MsgspecError, json.JSONDecodeError) as error:
            raise InputError(
                f"{path} is damaged ({error}). Move it away to start without its alarms and events"
            ) from error

    def _load(self, path: Path) -> None:
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade "
                "bearing-edge"
            )
        if version == 0:
            self._writes += [(statement, ()) for statement in _SCHEMA]
            return
        for point, state in self._database.execute("SELECT point, state FROM alarms"):
            self.alarms[point], self._saved[point] = msgspec.json.decode(state, type=Alarms), state.encode()
        for point, file in self._database.execute("SELECT point, file FROM files"):
            self.files[point].add(file)
        for sink, identifier, event in self._database.execute(
            "SELECT sink, id, event FROM outbox JOIN events USING (id) ORDER BY number"
        ):
            self.outbox.get(sink, {})[identifier] = json.loads(event)

    def add_event(self, event: Event) -> None:
        self._writes.append(("INSERT INTO events (id, event) VALUES (?, ?)", (event["id"], json.dumps(event))))
        for sink, owed in self.outbox.items():
            owed[event["id"]] = event
            self._writes.append(("INSERT INTO outbox VALUES (?, ?)", (event["id"], sink)))
        old = "DELETE FROM events WHERE number <= (SELECT max(number) FROM events) - ?"
        self._writes.append((old + " AND id NOT IN (SELECT id FROM outbox)", (_EVENTS_KEPT,)))

    def delivered(self, sink: str, identifier: str) -> None:
        del self.outbox[sink][identifier]
        self._writes.append(("DELETE FROM outbox WHERE id = ? AND sink = ?", (identifier, sink)))

    def add_file(self, point: str, file: str) -> None:
        self._writes.append(("INSERT OR IGNORE INTO files VALUES (?, ?)", (point, file)))

    def forget_files(self, point: str, files: Iterable[str]) -> None:
        self._writes += [("DELETE FROM files WHERE point = ? AND file = ?", (point, file)) for file in files]

    @property
    def urgent(self) -> bool:
        return bool(self._writes) and not self._failing

    def save(self) -> None:
        states = {
            point: state
            for point, alarms in self.alarms.items()
            if (state := msgspec.json.encode(alarms)) != self._saved.get(point)
        }
        if not states and not self._writes:
            return
        try:
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                for statement, values in self._writes:
                    self._database.execute(statement, values)
                self._database.executemany(
                    "REPLACE INTO alarms VALUES (?, ?)", [(p, s.decode()) for p, s in states.items()]
                )
        except sqlite3.Error as error:
            if not self._failing:
                log.warning("The monitor's state can't be saved (%s). It is kept in memory until it can.", error)
            self.failures, self._failing = self.failures + 1, True
            return
        self._saved, self._writes, self._failing = self._saved | states, [], False

    def close(self) -> None:
        self.save()
        self._database.close()
        self._lock.close()
