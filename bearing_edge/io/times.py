"""When recordings were made, and so in which order they belong."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Literal

from bearing_edge.errors import InputError

TimeSource = Literal["manifest", "file", "name", "file system"]
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR = r"(?P<year>19[7-9]\d|20\d\d)"
_CLOCK = (
    r"(?:(?:[Tt_ .,/-]{0,3}|[_ ]at[_ ])(?P<hour>[01]\d|2[0-3]|\d(?=[:h]))(?P<mark>[:._h-]?)(?P<minute>[0-5]\d)"
    r"(?:(?:(?P=mark)|m)(?P<second>[0-5]\d)(?:[.,]?\d{3}|[.,]?\d{6})?)?(?:[ _]?(?P<half>[AaPp])[Mm](?![A-Za-z]))?"
    r"(?P<zone>Z(?![a-z])|[+-]\d\d:\d\d)?(?![ _]?(?i:rpm|k?hz)))?(?!\d)"
)
_MONTH_NAME = rf"(?P<month>(?i:{'|'.join(_MONTHS)}))[A-Za-z]{{0,6}}"
_DATES = [
    re.compile(rf"(?<!\d){date}{_CLOCK}")
    for date in (
        rf"{_YEAR}(?P<gap>[-._/ ])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)(?P<gap>[-._/ ])(?P<other>\d\d?)(?P=gap){_YEAR}",
        rf"{_YEAR}(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)",
        rf"(?P<day>\d\d?)[-._ ]*{_MONTH_NAME}[-._, ]*{_YEAR}",
        rf"(?<![A-Za-z]){_MONTH_NAME}[-._ ]*(?P<day>\d\d?)[-._, ]+{_YEAR}",
        rf"(?P<first>[0-3]\d)(?P<other>[0-3]\d){_YEAR}",
    )
]
_SHORT_DATE = re.compile(rf"(?<![\d.])(?P<a>\d\d?)(?P<gap>[-./])(?P<b>\d\d?)(?P=gap)(?P<c>\d\d){_CLOCK}")
_UNIX_TIME = re.compile(r"(?<!\d)(1[2-9]\d{8})(?:\d{3})?(?!\d)")
_COPIED_WITHIN = 1.0  # seconds from one file to the next: such times tell of a copy, not of the measurements


class AmbiguousDateError(InputError):
    """A date can be read in more than one way."""


def aware(time: datetime) -> datetime:
    """A time without a zone is this machine's."""
    return time.astimezone() if time.tzinfo is None else time


def _built(found: re.Match[str], year: str, month: str, day: str) -> datetime | None:
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    number = int(month) if month.isdecimal() else _MONTHS.index(month.lower()) + 1
    clock = f"{hour:02}:{found['minute'] or '00'}:{found['second'] or '00'}"
    zone = (found["zone"] or "").replace("Z", "+00:00")
    try:
        return aware(datetime.fromisoformat(f"{year}-{number:02}-{int(day):02}T{clock}{zone}"))
    except ValueError:
        return None


def _readings(text: str) -> dict[str, datetime]:
    """The time in a text, under each order of day and month that gives one."""
    for pattern in _DATES if re.search(_YEAR, text) else ():
        for found in pattern.finditer(text):
            if "first" in pattern.groupindex:
                day_first = _built(found, found["year"], found["other"], found["first"])
                month_first = _built(found, found["year"], found["first"], found["other"])
            else:
                day_first = month_first = _built(found, found["year"], found["month"], found["day"])
            both = {"day-first": day_first, "month-first": month_first}
            if readings := {order: time for order, time in both.items() if time}:
                return readings
    if stamp := _UNIX_TIME.search(text):
        return dict.fromkeys(("day-first", "month-first"), datetime.fromtimestamp(int(stamp[1]), timezone.utc))
    return {}


def _short_readings(text: str) -> dict[str, datetime]:
    """Of a date such as 14.03.26, under each order that puts it between 2010 and next year."""
    found = _SHORT_DATE.search(text)
    if found is None:
        return {}
    readings = {}
    for order, (year, month, day) in {"day-first": "cba", "month-first": "cab", "year-first": "abc"}.items():
        time = _built(found, f"20{found[year]:0>2}", found[month], found[day])
        if time is not None and 2010 <= time.year <= datetime.now().year + 1:
            readings[order] = time
    return readings


def date_order(texts: Iterable[str]) -> str | None:
    """`day-first` or `month-first`, if some of the texts settle it, as 13.02.2026 does, and none contradicts."""
    settled = {next(iter(readings)) for readings in map(_readings, texts) if len(readings) == 1}
    return settled.pop() if len(settled) == 1 else None


def time_in(text: str, dates: str | None = None) -> datetime | None:
    """The time that a file's name or a table's cell holds. `dates` is one of `point.DATE_ORDERS`."""
    readings = _readings(text)
    if not readings and (short := _short_readings(text)):
        if dates in short:
            return short[dates]
        raise AmbiguousDateError(
            f"the date in {text!r} has no whole year. Say how it is read with --dates {' or '.join(short)}"
        )
    if dates in readings:
        return readings[dates]
    if len(set(readings.values())) > 1:
        raise AmbiguousDateError(
            f"the date in {text!r} may have its day or its month first. Say which with --dates day-first or "
            "--dates month-first"
        )
    return next(iter(readings.values()), None)


def dated_part(path: Path) -> str:
    """The name, or with its folders if only they hold a date, as in 2026/03/14/0930.wav."""
    return path.name if _readings(path.name) or _short_readings(path.name) else "/".join(path.parts[-4:])


def time_of(path: Path, stated: datetime | None, dates: str | None = None) -> tuple[datetime, TimeSource]:
    """The time that the file states, else the one in its name, else the file system's.

    Raises `AmbiguousDateError` rather than guess.
    """
    if stated is not None:
        return aware(stated), "file"
    if (named := time_in(dated_part(path), dates)) is not None:
        return named, "name"
    return datetime.fromtimestamp(path.stat().st_mtime, timezone.utc), "file system"


def natural_order(name: str) -> list[int | str]:
    """A key by which 2.wav comes before 10.wav."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


@dataclass(frozen=True)
class Order:
    places: list[int]  # of the recordings, oldest first
    by: str  # in words
    timed: bool  # the times are those of the measurements, and not only of a copy


def order_in_time(paths: Sequence[Path], times: Sequence[tuple[datetime, TimeSource]]) -> Order:
    """By their times. The file system's count only if the names aren't numbered, and if they aren't those of a copy."""
    places = list(range(len(paths)))
    sources = {source for _, source in times}
    by_time = sorted(places, key=lambda place: times[place][0])
    if sources == {"file system"} and len(paths) > 1:
        steps = [(times[later][0] - times[earlier][0]).total_seconds() for earlier, later in pairwise(by_time)]
        copied = median(steps) < _COPIED_WITHIN
        if _numbered(paths):
            by_number = sorted(places, key=lambda place: natural_order(paths[place].name))
            return Order(by_number, "the numbers in their names", by_number == by_time and not copied)
        if copied:
            return Order(places, "the order in which they were given", False)
    words = {
        "manifest": "the times in the manifest",
        "file": "the times in the files",
        "name": "the times in their names",
        "file system": "the file system's times",
    }
    return Order(by_time, " and ".join(words[source] for source in words if source in sources), True)


def _numbered(paths: Sequence[Path]) -> bool:
    """Whether the names differ in one number and nothing else."""
    keys = [natural_order(path.name) for path in paths]
    if len({len(key) for key in keys}) > 1 or len({path.name for path in paths}) < len(paths):
        return False
    differing = [place for place, column in enumerate(zip(*keys, strict=True)) if len(set(column)) > 1]
    return len(differing) == 1 and differing[0] % 2 == 1
