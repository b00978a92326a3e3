"""NumPy's NPY and NPZ, without pickle."""

from pathlib import Path

import numpy as np

from bearing_edge import limits
from bearing_edge.arrays import Array
from bearing_edge.io.channels import Channel
from bearing_edge.io.variables import find_channels


def channels(path: Path) -> list[Channel]:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    arrays: dict[str, Array] = {"data": loaded}
    if not isinstance(loaded, np.ndarray):
        with loaded:
            size = sum(member.file_size for member in loaded.zip.infolist())
            limits.at_most("it", size, limits.FILE_BYTES_IN_MEMORY, "bytes unpacked")
            arrays = dict(loaded)
    fields = {f"{name}.{field}": array[field] for name, array in arrays.items() for field in array.dtype.names or ()}
    return find_channels(arrays | fields)
