"""The monitor's TOML file. Paths in it are relative to it."""

import ipaddress
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from bearing_edge import limits
from bearing_edge.errors import InputError
from bearing_edge.io import ReadOptions
from bearing_edge.io.encoding import decode
from bearing_edge.point import Point as Described
from bearing_edge.point import parse_speed
from bearing_edge.signal.bearings import parse_bearing
from bearing_edge.signal.zones import DEFAULT_ZONES, parse_zones

Seconds = Annotated[float, Meta(ge=0, le=1e8)]
Rate = Annotated[float, Meta(ge=limits.SAMPLE_RATES[0], le=limits.SAMPLE_RATES[1])]
Rpm = Annotated[float, Meta(ge=limits.SPEEDS[0], le=limits.SPEEDS[1])]
Port = Annotated[int, Meta(ge=1, le=65_535)]
Count = Annotated[int, Meta(ge=1, le=limits.CHANNELS)]
Column = Annotated[int, Meta(ge=0, lt=limits.CHANNELS)]
Name = Annotated[str, Meta(min_length=1, max_length=200)]
Topic = Annotated[str, Meta(min_length=1, max_length=1000)]
SampleFormat = Literal["float32", "int16", "int32"]


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class _Source(_Table, frozen=True, tag_field="kind", kw_only=True):
    pass


class Stdin(_Source, frozen=True, tag="stdin", kw_only=True):
    sample_rate: Rate
    format: SampleFormat = "float32"
    channels: Count = 1
    channel: Column = 0


class Audio(_Source, frozen=True, tag="audio", kw_only=True):
    sample_rate: Rate
    device: str | int | None = None
    channels: Count = 1
    channel: Column = 0


class Mqtt(_Source, frozen=True, tag="mqtt", kw_only=True):
    topic: Topic
    sample_rate: Rate
    format: SampleFormat | Literal["json"] = "float32"
    indexed: bool = False  # a binary message starts with its first sample's number
    snapshots: bool = False


class Folder(_Source, frozen=True, tag="folder", kw_only=True):
    path: Path
    pattern: str = "*"
    sample_rate: Rate | None = None
    channel: str | int | None = None
    poll_seconds: Annotated[float, Meta(ge=0.01, le=3600)] = 1.0


class Replay(_Source, frozen=True, tag="replay", kw_only=True):
    path: Path
    sample_rate: Rate | None = None
    channel: str | int | None = None
    speed: Annotated[float, Meta(ge=0, le=1e9)] = 0.0  # times real time; 0 is as fast as possible
    chunk_seconds: Annotated[float, Meta(gt=0, le=60)] = 0.25
    interval: Seconds = 0.0  # from the start of one file to that of the next
    snapshots: bool = False
    repeat: Annotated[int, Meta(ge=1)] = 1


class Simulated(_Source, frozen=True, tag="simulated", kw_only=True):
    sample_rate: Annotated[float, Meta(ge=10_000, le=200_000)] = 12_000.0
    fault: Literal["outer", "inner", "ball", "cage"] | None = None
    fault_after: Seconds = 0.0
    seconds: Seconds | None = None
    speed: Annotated[float, Meta(ge=0, le=1e9)] = 1.0


Source = Stdin | Audio | Mqtt | Folder | Replay | Simulated


class Alarm(_Table, frozen=True, kw_only=True):
    raise_after: Seconds = 5.0
    clear_after: Seconds = 60.0
    verdicts: Annotated[int, Meta(ge=1, le=10_000)] = 3  # the fewest that can raise or clear, however far apart


class Point(_Table, frozen=True, kw_only=True):
    name: Name
    source: Source
    model: Path | None = None
    baseline: Path | None = None
    bearing: str | int | None = None
    rpm: Rpm | None = None
    rpm_topic: Topic | None = None
    rpm_valid_for: Seconds = 300.0
    unit: str | None = None
    scale: float | None = None
    zones: str = DEFAULT_ZONES
    verdict_seconds: Annotated[float, Meta(ge=0.01, le=120)] = 1.0
    silent_after: Annotated[float, Meta(gt=0, le=1e8)] | None = None
    alarm: Alarm | None = None

    @property
    def described(self) -> Described:
        return Described(
            unit=self.unit,
            scale=self.scale,
            rpm=None if self.rpm is None else parse_speed(self.rpm),
            bearings=() if self.bearing is None else (str(self.bearing),),
            zones=self.zones,
            baseline=self.baseline,
            model=self.model,
        )

    @property
    def takes_snapshots(self) -> bool:
        return isinstance(self.source, Folder) or getattr(self.source, "snapshots", False)

    def __post_init__(self) -> None:
        if self.model is None and self.baseline is None and self.bearing is None:
            raise InputError("a point needs a model, a baseline or a bearing")
        reports_speed = (
            self.rpm_topic or isinstance(self.source, Replay) or getattr(self.source, "format", None) == "json"
        )
        if self.bearing is not None:
            parse_bearing(str(self.bearing))
            if self.rpm is None and not reports_speed:
                raise InputError("a bearing needs a speed: give rpm or rpm_topic")
        if isinstance(self.source, Stdin | Audio) and self.source.channel >= self.source.channels:
            raise InputError(f"channel {self.source.channel} is not among {self.source.channels}, counted from 0")
        for topic in (self.rpm_topic, getattr(self.source, "topic", None)):
            _check_topic(topic)
        limits.at_most(
            "a verdict", int(self.verdict_seconds * (self.source.sample_rate or 0)), limits.SNAPSHOT_SAMPLES, "samples"
        )
        ReadOptions(unit=self.unit, scale=self.scale)
        parse_zones(self.zones)


def _check_topic(topic: str | None) -> None:
    if topic and re.search(r"[+#\x00-\x1f]", topic):
        raise InputError(f"the topic {topic!r} may not hold a wildcard: two sensors' samples would be joined")


class Broker(_Table, frozen=True, kw_only=True):
    host: Name = "127.0.0.1"
    port: Port | None = None
    tls: bool | None = None
    ca_file: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    prefix: Topic = "bearing-edge"

    def __post_init__(self) -> None:
        _check_topic(self.prefix)

    @property
    def uses_tls(self) -> bool:
        """Unless told otherwise, whatever leaves this machine is encrypted."""
        if self.tls is not None:
            return self.tls
        try:
            local = ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            local = self.host == "localhost"
        return not local or self.ca_file is not None


class Prometheus(_Table, frozen=True, kw_only=True):
    address: Name = "127.0.0.1"
    port: Port = 9464


class Output(_Table, frozen=True, kw_only=True):
    verdicts: bool = False  # every one of them, besides events and changes of state
    capture_seconds: Annotated[float, Meta(ge=0, le=600)] = 5.0
    capture_megabytes: Annotated[float, Meta(ge=0, le=1e7)] = 500.0


class Config(_Table, frozen=True, kw_only=True):
    points: Annotated[list[Point], Meta(min_length=1, max_length=10_000)]
    state_dir: Path = Path("state")
    backend: str = "auto"
    threads: Count = 1
    queue_seconds: Annotated[float, Meta(gt=0, le=3600)] = 10.0
    alarm: Alarm = field(default_factory=Alarm)
    output: Output = field(default_factory=Output)
    mqtt: Broker | None = None
    prometheus: Prometheus | None = None

    def __post_init__(self) -> None:
        if repeated := [name for name, count in Counter(point.name for point in self.points).items() if count > 1]:
            raise InputError(f"two points are named {repeated[0]!r}")
        if self.mqtt is None and any(isinstance(point.source, Mqtt) or point.rpm_topic for point in self.points):
            raise InputError("a point listens to MQTT, so the file needs an [mqtt] table")
        if (
            len(
                {(s.sample_rate, s.format, s.channels) for point in self.points if isinstance(s := point.source, Stdin)}
            )
            > 1
        ):
            raise InputError(
                "there is one standard input, so its points must agree on sample_rate, format and channels"
            )


def read_config(path: Path) -> Config:
    def to_path(kind: type, value: Any) -> Path:
        if not isinstance(value, str) or "\0" in value:
            raise TypeError("Expected a path")
        return path.parent / value

    try:
        limits.at_most("it", path.stat().st_size, limits.SETTINGS_BYTES, "bytes")
        tables = msgspec.toml.decode(str(decode(path.read_bytes())))
        # Each file has a state folder of its own, unless it names one.
        return msgspec.convert({"state_dir": f"{path.stem}-state", **tables}, Config, dec_hook=to_path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (InputError, msgspec.MsgspecError, RecursionError) as error:
        raise InputError(f"{path}: {str(error).replace('`$.', '`')}") from error
