"""The page that is saved with an alarm."""

from bearing_edge.diagnosis.assessment import Assessment
from bearing_edge.io import Recording
from bearing_edge.monitor.store import Event
from bearing_edge.reports import html
from bearing_edge.reports.diagnosis import evidence_html, headline


def alarm_html(event: Event, diagnosis: Assessment, recording: Recording) -> str:
    about = html.element("p", f"Alarm {event['alarm_id']} {event['change']} at {event['time']}.")
    return html.page(f"{event['point']}: {headline(diagnosis)}", [about, *evidence_html(diagnosis, recording)])
