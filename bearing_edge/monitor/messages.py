"""Samples and speeds as sensors send them."""

import re
import time
from typing import Annotated, Any

import msgspec
import numpy as np

from bearing_edge import limits
from bearing_edge.arrays import Float32
from bearing_edge.errors import InputError
from bearing_edge.monitor.config import Mqtt, Rpm
from bearing_edge.monitor.inbox import Chunk

SAMPLE_TYPES: dict[str, np.dtype[Any]] = {
    "float32": np.dtype("<f4"),
    "int16": np.dtype("<i2"),
    "int32": np.dtype("<i4"),
}
_INDEX_BYTES = 8
_LATE = 2.0  # seconds beyond a message's own length, after which an unnumbered stream is taken to have a gap


class _Message(msgspec.Struct):
    samples: list[float]
    index: Annotated[int, msgspec.Meta(ge=0)] | None = None
    rpm: Rpm | None = None
    sample_rate: float | None = None


def decode_samples(content: bytes, sample_format: str) -> Float32:
    """Integers are +-1 at full scale, as in a WAV file."""
    kind = SAMPLE_TYPES[sample_format]
    if len(content) % kind.itemsize:
        raise InputError(f"{len(content)} bytes are not a whole number of {sample_format} samples")
    samples = np.frombuffer(content, kind).astype(np.float32)
    return samples if kind.kind == "f" else samples / np.float32(2 ** (8 * kind.itemsize - 1))


def decode_speed(payload: bytes) -> float:
    if not re.fullmatch(rb"\s*\d{1,7}(\.\d{0,20})?\s*", payload):
        raise InputError("a speed message is one number, in rpm")
    limits.within("the speed in rpm", float(payload), limits.SPEEDS)
    return float(payload)


class MessageStream:
    """Turns one topic's messages into chunks, and notices the messages that are missing or repeated."""

    def __init__(self, point: str, source: Mqtt) -> None:
        self._point, self._source = point, source
        self._last: tuple[int | None, Float32, float] | None = None  # index, samples, time

    def chunk(self, payload: bytes) -> Chunk | None:
        """None for a repeat. Raises InputError for a malformed message."""
        limits.at_most("a message", len(payload), limits.MESSAGE_BYTES, "bytes")
        source, index, rpm, now = self._source, None, None, time.monotonic()
        if source.format == "json":
            try:
                message = msgspec.json.decode(payload, type=_Message)
            except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
                raise InputError(f"a message is malformed: {error}") from error
            if message.sample_rate not in (None, source.sample_rate):
                raise InputError(
                    f"a message is at {message.sample_rate:g} Hz, and the point at {source.sample_rate:g} Hz"
                )
            with np.errstate(over="ignore"):
                samples, index, rpm = np.array(message.samples, np.float32), message.index, message.rpm
        else:
            index = int.from_bytes(payload[:_INDEX_BYTES], "little") if source.indexed else None
            samples = decode_samples(payload[_INDEX_BYTES * source.indexed :], source.format)
        if not len(samples):
            raise InputError("a message holds no samples")

        previous, self._last, gap = self._last, (index, samples, now), False
        if previous is not None and index is not None and previous[0] is not None:
            if index == previous[0] and np.array_equal(samples, previous[1], equal_nan=True):
                return None
            gap = index != previous[0] + len(previous[1])
        elif previous is not None:
            gap = now - previous[2] > len(samples) / source.sample_rate + _LATE
        return Chunk(self._point, samples, source.sample_rate, time.time(), gap, snapshot=source.snapshots, rpm=rpm)
