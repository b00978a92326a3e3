"""The monitor's table in a terminal."""

from collections.abc import Sequence

from rich.live import Live
from rich.table import Table
from rich.text import Text

from bearing_edge.monitor.inbox import Inbox
from bearing_edge.monitor.points import LivePoint
from bearing_edge.monitor.sinks import Sink
from bearing_edge.monitor.store import Store
from bearing_edge.reports.terminal import figure, table
from bearing_edge.reports.words import headline
from bearing_edge.text import printable


class LiveTable(Sink):
    """Points in alarm come first, and events scroll by above it."""

    outbox = "lines"

    def open(self, points: Sequence[LivePoint], inbox: Inbox, store: Store) -> None:
        super().open(points, inbox, store)
        self._live = Live(get_renderable=self._table, refresh_per_second=1)
        self._live.start(refresh=True)

    def _table(self) -> Table:
        headings = ("point", "state", "alarm", "health", "mm/s", "verdicts", "gaps", "dropped", "errors")
        return table(headings, map(self._row, sorted(self.points, key=lambda point: not point.alarms.raised)), 3)

    def _row(self, point: LivePoint) -> Sequence[object]:
        latest = point.latest
        return (
            point.name,
            headline(latest) if latest else "waiting",
            ", ".join(str(latch.label or latch.state).upper() for latch in point.alarms.raised) or "-",
            figure(latest.health.index if latest and latest.health else None, ".2f"),
            figure(latest.velocity.rms_mm_s if latest and latest.velocity else None, ".2f"),
            sum(list(point.verdicts.values())),
            point.segmenter.gaps,
            self.inbox.dropped[point.name],
            self.inbox.errors[point.name],
        )

    def deliver(self) -> None:
        for identifier, event in list(self.store.outbox["lines"].items()):
            what = " ".join(filter(None, (event["state"], event["label"])))
            self._live.console.print(
                Text(printable(f"{event['time']}  {event['point']}: alarm {event['change']}, {what}"))
            )
            self.store.delivered("lines", identifier)

    def close(self) -> None:
        self._live.stop()
