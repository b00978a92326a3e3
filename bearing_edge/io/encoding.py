"""Bytes to text, for the encodings that spreadsheets and loggers write."""

import math

from charset_normalizer import CharsetMatch, from_bytes

from bearing_edge.errors import InputError


def decode(content: bytes) -> CharsetMatch:
    """`str()` of the result is the text, and `.encoding` names its codec."""
    matches = from_bytes(content, cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], threshold=math.inf)
    # Not the likeliest by its characters: bytes that are valid Unicode are never Windows-1252 by chance.
    match = min(matches, key=lambda found: found.encoding == "cp1252", default=None)
    if match is None or "\0" in str(match):
        raise InputError("it is neither text nor one of WAV, MAT, TDMS, UFF, NPY, NPZ, Parquet and HDF5")
    return match
