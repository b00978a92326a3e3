"""The page that is saved with an alarm."""

from bearing_edge.diagnosis.assessment import Assessment
from bearing_edge.diagnosis.measurement import Measurement
from bearing_edge.diagnosis.setups import Setup
from bearing_edge.history.records import Event
from bearing_edge.reports import html
from bearing_edge.reports.diagnosis import evidence_html
from bearing_edge.reports.words import headline


def alarm_html(event: Event, diagnosis: Assessment, measurement: Measurement, _setup: Setup) -> str:
    channels = measurement.channels
    recording = next((channel for channel in channels if channel.channel == diagnosis.channel), channels[0])
    about = html.element("p", f"Alarm {event['alarm_id']} {event['change']} at {event['time']}.")
    return html.page(f"{event['point']}: {headline(diagnosis)}", [about, *evidence_html(diagnosis, recording)])
