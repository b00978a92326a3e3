"""WAV and FLAC. Integer samples are read as +-1 at full scale, and only when they are asked for."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from bearing_edge.arrays import Array
from bearing_edge.errors import InputError
from bearing_edge.io.channels import Channel, Series

_VALUES_AT_ONCE = 2**21  # of all channels together
_UNKNOWN_SIZE = 0x7FFF0000  # a recorder that writes to a pipe puts a number from here up in place of the size


class _Track:
    def __init__(self, path: Path, number: int, frames: int) -> None:
        self._path, self._number, self._frames = path, number, frames

    def __len__(self) -> int:
        return self._frames

    def __getitem__(self, part: slice, /) -> Array:
        start, stop, _ = part.indices(self._frames)
        samples = np.empty(max(stop - start, 0), np.float32)
        with soundfile.SoundFile(self._path) as file:
            file.seek(start)
            step = _VALUES_AT_ONCE // file.channels
            for done in range(0, len(samples), step):
                wanted = samples[done : done + step]
                frames = file.read(
                    out=wanted[:, None] if file.channels == 1 else np.empty((len(wanted), file.channels), np.float32)
                )
                if len(frames) != len(wanted):
                    raise InputError(f"it is cut short at sample {start + done + len(frames):,}")
                if file.channels > 1:
                    wanted[:] = frames[:, self._number]
        return samples


def channels(path: Path) -> list[Channel]:
    info = soundfile.info(path)
    # libsndfile reads what is there of a truncated file, and says so only in its log.
    sizes = re.search(r"^data : (\d+) \(should be (\d+)\)", info.extra_info, re.MULTILINE)
    if sizes and int(sizes[2]) < int(sizes[1]) < _UNKNOWN_SIZE:
        raise InputError(
            f"it is truncated: its header promises {int(sizes[1]):,} bytes of samples, and {int(sizes[2]):,} are there"
        )
    return [
        Channel(str(number), number, partial(Series, _Track(path, number, info.frames), float(info.samplerate)))
        for number in range(info.channels)
    ]
