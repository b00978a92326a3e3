"""The waveform and the report that each alarm leaves behind, under a cap on their size."""

import io
import logging
import re
import time
from collections.abc import Callable
from pathlib import Path

import soundfile

from bearing_edge.diagnosis.assessment import Assessment
from bearing_edge.errors import InputError
from bearing_edge.files import write_atomically
from bearing_edge.io import Recording
from bearing_edge.monitor.store import Event

log = logging.getLogger(__name__)
Renderer = Callable[[Event, Assessment, Recording], str]
_OURS = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{32}\.(wav|html)")


def save_capture(
    folder: Path, megabytes: float, event: Event, diagnosis: Assessment, recording: Recording, render: Renderer
) -> str | None:
    """Returns the waveform's path, or None if there is no room. The oldest captures make way."""
    soundfile.write(waveform := io.BytesIO(), recording.read(), round(recording.sample_rate), "FLOAT", format="WAV")
    contents = {"wav": waveform.getvalue(), "html": render(event, diagnosis, recording).encode()}
    room = megabytes * 1e6 - sum(map(len, contents.values()))
    if room < 0:
        return None
    now = time.time()
    stem = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(now))}.{int(now % 1 * 1e6):06}Z-{event['id']}"
    try:
        for older in sorted(filter(lambda path: _OURS.fullmatch(path.name), folder.glob("*.wav")), reverse=True):
            pair = [path for path in (older, older.with_suffix(".html")) if path.exists()]
            room -= sum(path.stat().st_size for path in pair)
            for path in pair if room < 0 else ():
                path.unlink()
        for suffix, content in contents.items():
            write_atomically(folder / f"{stem}.{suffix}", content)
    except (OSError, InputError) as error:
        log.warning("The alarm's waveform can't be saved: %s", error)
        return None
    return str(folder / f"{stem}.wav")
