"""Universal File Format, data set 58, as text or binary."""

from functools import partial
from pathlib import Path
from typing import Any

import pyuff

from bearing_edge import limits
from bearing_edge.errors import InputError
from bearing_edge.io.channels import Channel, Series
from bearing_edge.io.time_axis import rate_from_times

_GENERAL, _TIME_RESPONSE = 0, 1  # function types
_TIME = 17  # an abscissa's data type


def _load(record: dict[str, Any]) -> Series:
    if len(record["data"]) != record["num_pts"]:
        raise InputError(
            f"it is truncated: {record['num_pts']:,} samples are promised, and {len(record['data']):,} are there"
        )
    rate = 1 / record["abscissa_inc"] if record["abscissa_spacing"] else rate_from_times(record["x"], 1.0)
    unit = record["ordinate_axis_units_lab"]
    return Series(record["data"], rate, None if unit in ("", "NONE") else unit)


def _is_waveform(record: dict[str, Any]) -> bool:
    kind = record["func_type"]
    along_time = kind == _TIME_RESPONSE or (kind == _GENERAL and record["abscissa_spec_data_type"] == _TIME)
    return bool(along_time and record["data"].dtype.kind == "f")


def channels(path: Path) -> list[Channel]:
    limits.at_most("it", path.stat().st_size, limits.FILE_BYTES_IN_MEMORY, "bytes")
    with path.open("rb") as raw:
        raw.seek(max(path.stat().st_size - 256, 0))
        if not raw.read().rstrip(b" \r\n\x1a\x00").endswith(b"    -1"):
            raise InputError("it is truncated: its last data set isn't closed")
    file = pyuff.UFF(str(path))
    records = [file.read_sets(index) for index, kind in enumerate(file.get_set_types()) if kind == 58]
    waveforms = [record for record in records if _is_waveform(record)]
    if records and not waveforms:
        raise InputError(f"it holds a spectrum or another function ({records[0]['id1']}), not a waveform in time")
    return [Channel(record["id1"], number, partial(_load, record)) for number, record in enumerate(waveforms)]
