"""A diagnosis in words, and as a page with its evidence."""

from bearing_edge.diagnosis.assessment import Assessment, State
from bearing_edge.diagnosis.recordings import Outcome
from bearing_edge.io import Recording
from bearing_edge.reports import html, plots
from bearing_edge.reports.words import details, headline
from bearing_edge.signal.spectra import spectrum_db

_SECONDS_PLOTTED, _SAMPLES_IN_SPECTRUM = 1.0, 2**17
_IN_WORDS: dict[State, str] = {
    "no_data": "No signal is arriving.",
    "stopped": "The machine is at a standstill, so nothing can be said of its bearing.",
    "sensor_fault": "The signal can't be believed. Check the sensor, its cable and its range.",
    "fault": "The signal shows a bearing fault.",
    "abnormal": "The signal is unlike what is known of this machine, and no fault can be named.",
    "healthy": "The machine sounds as it does when it is healthy.",
    "no_fault_found": "No pattern of a bearing fault was found.",
}
_MOST_DETAILED = 200  # recordings; the rest are in the table only


def evidence_html(diagnosis: Assessment, recording: Recording) -> list[str]:
    parts = [html.element("p", _IN_WORDS[diagnosis.state])]
    parts += ["<ul>", *(html.element("li", line) for line in details(diagnosis)), "</ul>"]
    rate, samples = recording.sample_rate, recording.read(0, round(_SECONDS_PLOTTED * recording.sample_rate))
    parts.append(plots.trace(f"Waveform ({recording.unit or 'unit not stated'})", samples, len(samples) / rate, "s"))
    if diagnosis.quality is not None and not diagnosis.quality.unusable:
        levels = spectrum_db(recording.read(0, _SAMPLES_IN_SPECTRUM))
        parts.append(plots.trace("Spectrum (dB below its peak)", levels, rate / 2, "Hz"))
    if (physics := diagnosis.physics) is not None:
        plot = physics.plot
        marks = {name: [first] for name, first in plot.lines.items()}
        if physics.pattern is not None:
            marks = {physics.pattern: [physics.frequency * harmonic for harmonic in range(1, 6)]}
        caption = f"Envelope spectrum of {physics.band[0]:g}-{physics.band[1]:g} Hz, as power over its floor"
        parts.append(plots.trace(caption, plot.height, len(plot.height) * plot.step, "Hz", marks))
    if diagnosis.model is not None and diagnosis.model.trusted:
        likeliest = sorted(diagnosis.model.probabilities.items(), key=lambda pair: -pair[1])[:5]
        parts.append(html.table(("class", "probability"), [(label, f"{share:.1%}") for label, share in likeliest]))
    return parts


class DiagnosisReport:
    """Renders each outcome as it comes, so that no recording stays in memory."""

    def __init__(self) -> None:
        self._rows: list[tuple[str, str]] = []
        self._indices: list[float] = []
        self._details: list[str] = []

    def add(self, outcome: Outcome) -> None:
        diagnosis = outcome.assessment
        self._rows.append((outcome.file, f"error: {outcome.error}" if diagnosis is None else headline(diagnosis)))
        if diagnosis is not None and diagnosis.health is not None:
            self._indices.append(diagnosis.health.index)
        if diagnosis is not None and len(self._details) < _MOST_DETAILED:
            self._details.append(
                html.element("h2", ": ".join(self._rows[-1]))
                + "".join(evidence_html(diagnosis, outcome.measurement().channels[0]))
            )

    def html(self) -> str:
        parts = [html.table(("recording", "state"), self._rows)]
        if len(self._indices) > 2:
            caption, series = "Trend over the recordings; above 1 is beyond the baseline", self._indices
            parts.insert(0, plots.curves(caption, range(1, len(series) + 1), {"health index": series}, limit=1))
        return html.page("Bearing diagnosis", parts + self._details)


def diagnosis_report(outcomes: list[Outcome]) -> str:
    report = DiagnosisReport()
    for outcome in outcomes:
        report.add(outcome)
    return report.html()
