"""The weights file of the C library. kernels/weights_file.h reads it."""

import struct
import zlib

import numpy as np

from bearing_edge.bundle import Bundle
from bearing_edge.runtime.cuda.packing import pack, servable_network

_MAGIC, _VERSION = b"BEARINGW", 1


def weights_file(bundle: Bundle, probes: int = 16) -> bytes:
    """With a few check windows and their logits, against which the library checks the kernel when it opens them."""
    network, check = servable_network(bundle), bundle.check
    chosen = np.unique(np.linspace(0, len(check.windows) - 1, probes).astype(int))
    labels = b"".join(label.encode() + b"\0" for label in bundle.labels)
    shape = (bundle.window, network.classes, network.standardise, network.head.splines is not None)
    arrays = (pack(network), check.windows[chosen], check.logits[chosen])
    body = struct.pack("<d6i", bundle.sample_rate, *shape, len(chosen), len(labels))
    body += b"".join(array.tobytes() for array in arrays) + labels
    return _MAGIC + struct.pack("<2I", _VERSION, zlib.adler32(body)) + body
