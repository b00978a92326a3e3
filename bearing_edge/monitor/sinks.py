"""Where verdicts and events go."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from bearing_edge.monitor.inbox import Inbox
from bearing_edge.monitor.points import LivePoint
from bearing_edge.monitor.store import Store

Record = dict[str, Any]


class Sink:
    """The monitor's loop calls these, so none may wait for long."""

    outbox: str | None = None  # the name under which the store keeps events until this sink has delivered them
    wants_every_verdict = False  # as against changes of state only

    def open(self, points: Sequence[LivePoint], inbox: Inbox, store: Store) -> None:
        self.points, self.inbox, self.store = points, inbox, store

    def verdict(self, record: Record) -> None:
        """A verdict may be lost, since another soon follows."""

    def deliver(self) -> None:
        """Send what the outbox holds, and tell the store of each event that has arrived."""

    def close(self) -> None:
        """Runs before the store closes."""


class JsonLines(Sink):
    """On standard output."""

    outbox = "lines"

    def __init__(self, every_verdict: bool) -> None:
        self.wants_every_verdict = every_verdict

    def _write(self, record: Record) -> None:
        sys.stdout.write(json.dumps(record) + "\n")
        sys.stdout.flush()

    def verdict(self, record: Record) -> None:
        with suppress(OSError):
            self._write(record)

    def deliver(self) -> None:
        with suppress(OSError):  # a full disk: the events stay in the outbox
            for identifier, event in list(self.store.outbox["lines"].items()):
                self._write(event)
                self.store.delivered("lines", identifier)
