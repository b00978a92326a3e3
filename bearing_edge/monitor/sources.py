"""Where samples come from. Each source is a function that runs in a thread of its own until it ends or is stopped."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import count
from typing import Any

import msgspec
import numpy as np

from bearing_edge import limits
from bearing_edge.arrays import Float32
from bearing_edge.datasets.simulator import Machine, simulate
from bearing_edge.errors import BackendError, InputError, import_extra
from bearing_edge.io import ReadOptions, read_recording
from bearing_edge.io.entries import expand
from bearing_edge.io.formats import is_recording_name
from bearing_edge.io.times import natural_order
from bearing_edge.monitor.config import Audio, Folder, Point, Replay, Simulated, Stdin
from bearing_edge.monitor.inbox import Chunk, Inbox
from bearing_edge.monitor.messages import SAMPLE_TYPES, decode_samples
from bearing_edge.point import Point as Described
from bearing_edge.signal.bearings import parse_bearing

_RETRY_SECONDS = 2.0
_READ_AHEAD = 2**18  # samples


def read_options(source: Folder | Replay) -> ReadOptions:
    return ReadOptions(source.sample_rate, None if source.channel is None else str(source.channel))


def _hand_out(
    put: Callable[[Chunk], None], frames: Float32, channels: Mapping[str, int], rate: float, gap: bool = False
) -> None:
    for name, channel in channels.items():
        put(Chunk(name, frames[:, channel].copy(), rate, time.time(), gap))


def read_stdin(inbox: Inbox, source: Stdin, channels: Mapping[str, int]) -> None:
    frame, pending = SAMPLE_TYPES[source.format].itemsize * source.channels, b""
    # Unbuffered, so that samples are handed on as soon as they arrive.
    while not inbox.stopping.is_set() and (received := os.read(sys.stdin.fileno(), 2**16)):
        pending += received
        if whole := len(pending) - len(pending) % frame:
            frames = decode_samples(pending[:whole], source.format).reshape(-1, source.channels)
            _hand_out(inbox.put, frames, channels, source.sample_rate)
            pending = pending[whole:]
    for name in channels:
        inbox.put(Chunk(name, np.empty(0, np.float32), source.sample_rate, time.time(), last=True))


def sound_library() -> Any:
    try:
        return import_extra("sounddevice", "audio")
    except OSError as error:
        raise BackendError(f"{error}. Install it: sudo apt install libportaudio2") from error


def record_audio(inbox: Inbox, source: Audio, channels: Mapping[str, int]) -> None:
    """Opens the device again whenever it goes away, as a USB one may."""
    sounddevice = sound_library()

    def received(frames: Float32, _count: int, _times: Any, status: Any) -> None:
        _hand_out(inbox.offer, frames, channels, source.sample_rate, bool(status.input_overflow))

    shape = {"samplerate": source.sample_rate, "blocksize": int(source.sample_rate / 40), "channels": source.channels}
    while not inbox.stopping.is_set():
        try:
            with sounddevice.InputStream(device=source.device, dtype="float32", callback=received, **shape) as stream:
                while stream.active and not inbox.stopping.wait(0.5):
                    pass
            problem = "the sound device stopped"
        except (sounddevice.PortAudioError, ValueError) as error:
            problem = f"the sound device can't be opened: {error}"
        for name in () if inbox.stopping.is_set() else channels:
            inbox.complain(name, problem)
        inbox.stopping.wait(_RETRY_SECONDS)


def watch_folder(inbox: Inbox, point: str, source: Folder, done: set[str]) -> None:
    """A file is read once it has stayed the same from one look to the next. `done` are those of an earlier run."""
    before: set[str] = set()
    while not inbox.stopping.is_set():
        started = time.thread_time()
        try:
            present = dict(_listing(source))
        except OSError as error:
            inbox.complain(point, f"{source.path}: {error.strerror}")
            inbox.stopping.wait(max(source.poll_seconds, _RETRY_SECONDS))
            continue
        pause = max(source.poll_seconds, 200 * (time.thread_time() - started))  # a huge folder mustn't keep a core busy
        for identity in sorted(before & present.keys() - done, key=lambda key: (present[key][1], natural_order(key))):
            name, modified = present[identity]
            try:
                recording = read_recording(source.path / name, read_options(source))
                limits.at_most(name, len(recording), limits.SNAPSHOT_SAMPLES, "samples")
                inbox.put(
                    Chunk(
                        point,
                        recording.read(),
                        recording.sample_rate,
                        modified,
                        snapshot=True,
                        unit=recording.unit,
                        file=identity,
                    )
                )
            except InputError as error:
                inbox.complain(point, str(error))
            done.add(identity)
            if inbox.stopping.is_set():
                return
        before = set(present)
        done &= before
        inbox.stopping.wait(pause)


def file_identities(source: Folder) -> set[str]:
    return {identity for identity, _ in _listing(source)}


def _listing(source: Folder) -> Iterator[tuple[str, tuple[str, float]]]:
    with os.scandir(source.path) as entries:
        for entry in entries:
            if (
                fnmatchcase(entry.name.casefold(), source.pattern.casefold())
                and is_recording_name(entry.name)
                and entry.is_file()
            ):
                status = entry.stat()
                yield f"{entry.name!a} {status.st_size} {status.st_mtime_ns}", (entry.name, status.st_mtime)


def play(inbox: Inbox, chunks: Iterator[Chunk], speed: float) -> None:
    """Each chunk's `end_time` counts from 0. At a speed above 0 they come as from a live sensor, which can't wait."""
    started, epoch = time.monotonic(), time.time()
    for chunk in chunks:
        due = started + chunk.end_time / speed if speed else time.monotonic()
        if inbox.stopping.wait(max(due - time.monotonic(), 0)):
            return
        (inbox.offer if speed else inbox.put)(replace(chunk, end_time=epoch + chunk.end_time, arrived=due))


def replayed(inbox: Inbox, point: Point, source: Replay) -> Iterator[Chunk]:
    clock = 0.0
    for entry in (entry for _ in range(source.repeat) for entry in expand([source.path], Described())):
        try:
            recording = read_recording(entry.path, entry.options.over(read_options(source)))
            rate, length = recording.sample_rate, len(recording)
            snapshot = source.snapshots or recording.seconds < 2 * point.verdict_seconds
            step = length if snapshot else max(round(source.chunk_seconds * rate), 1)
            limits.at_most(recording.name, step, limits.SNAPSHOT_SAMPLES, "samples in one piece")
            ahead = step * max(_READ_AHEAD // step, 1)
            for first in range(0, length, ahead):
                block = recording.read(first, first + ahead)
                for start in range(0, len(block), step):
                    stop = min(first + start + step, length)
                    samples = block[start : start + step]
                    yield Chunk(
                        point.name,
                        samples,
                        rate,
                        clock + stop / rate,
                        False,
                        stop == length,
                        snapshot,
                        recording.unit,
                        entry.point.rpm and entry.point.rpm.nominal,
                    )
            clock += max(recording.seconds, source.interval)
        except InputError as error:
            inbox.complain(point.name, str(error))


def simulated(point: Point, source: Simulated) -> Iterator[Chunk]:
    machine = Machine(parse_bearing(str(point.bearing or "6205")), 1800.0 if point.rpm is None else point.rpm)
    seconds, pieces = point.verdict_seconds, 4
    for number in count():
        if source.seconds is not None and number * seconds >= source.seconds:
            return
        fault = source.fault if number * seconds >= source.fault_after and machine.rpm else None
        signal = simulate(machine, fault, seconds, source.sample_rate, 0.15, seed=number)
        for piece, samples in enumerate(np.array_split(signal, pieces), 1):
            yield Chunk(point.name, samples, source.sample_rate, (number + piece / pieces) * seconds, unit="g")


def source_tasks(
    points: Sequence[Point], inbox: Inbox, done_files: Mapping[str, set[str]]
) -> list[tuple[list[str], Callable[[], None]]]:
    """Each function with the points that it feeds. MQTT's messages come through `broker` instead."""
    tasks: list[tuple[list[str], Callable[[], None]]] = []
    shared: dict[Stdin | Audio, dict[str, int]] = {}
    for point in points:
        source, names = point.source, [point.name]
        if isinstance(source, Stdin | Audio):
            shared.setdefault(msgspec.structs.replace(source, channel=0), {})[point.name] = source.channel
        elif isinstance(source, Folder):
            tasks.append((names, partial(watch_folder, inbox, point.name, source, set(done_files.get(point.name, ())))))
        elif isinstance(source, Replay):
            tasks.append((names, partial(play, inbox, replayed(inbox, point, source), source.speed)))
        elif isinstance(source, Simulated):
            tasks.append((names, partial(play, inbox, simulated(point, source), source.speed)))
    for device, channels in shared.items():
        task = partial(read_stdin, inbox, device) if isinstance(device, Stdin) else partial(record_audio, inbox, device)
        tasks.append((list(channels), partial(task, channels)))
    return tasks
