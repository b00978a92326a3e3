"""National Instruments' TDMS."""

from functools import partial
from pathlib import Path

from nptdms import TdmsFile

from bearing_edge import limits
from bearing_edge.errors import InputError
from bearing_edge.io.channels import Channel, Series


def _load(path: Path, group: str, name: str) -> Series:
    with TdmsFile.open(path) as file:
        channel = file[group][name]
        limits.at_most(name, len(channel), limits.SAMPLES_IN_MEMORY, "samples")
        if channel.properties.get("wf_xunit_string", "s") not in ("s", ""):
            raise InputError(f"{name} runs along {channel.properties['wf_xunit_string']}, not time: it is no waveform")
        step = channel.properties.get("wf_increment")
        # LabVIEW writes a step of 1 when it doesn't know one.
        rate = float(f"{1 / step:.10g}") if step and step != 1 else None
        return Series(channel[:], rate, channel.properties.get("unit_string") or None)


def channels(path: Path) -> list[Channel]:
    file = TdmsFile.read_metadata(path)
    if file.file_status.incomplete_final_segment:
        raise InputError("it is truncated: its last segment is incomplete")
    found = [c for group in file.groups() for c in group.channels() if len(c) and c.dtype.kind in "fiu"]
    return [
        Channel(f"{channel.group_name}.{channel.name}", number, partial(_load, path, channel.group_name, channel.name))
        for number, channel in enumerate(found)
    ]
