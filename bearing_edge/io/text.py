"""CSV and other text tables: which columns are channels, and what is known of each."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from bearing_edge import limits
from bearing_edge.arrays import Array
from bearing_edge.errors import InputError
from bearing_edge.io import notes
from bearing_edge.io.axes import JUDGED_VALUES, Axis, Role, axis_of, role_of
from bearing_edge.io.channels import Channel, Series
from bearing_edge.io.encoding import decode
from bearing_edge.io.headings import is_time_name, key_of, seconds_per_tick
from bearing_edge.io.moments import parse_moment
from bearing_edge.io.text_across import runs_across, transposed
from bearing_edge.io.text_header import Heading, find_headings, unit_of
from bearing_edge.io.text_layout import MINUS, Layout, find_layout, is_blank
from bearing_edge.io.text_rows import Rows, Text, clock_seconds, parse_clean, parse_with_care
from bearing_edge.io.time_axis import refuse_pauses

_HEAD_BYTES = 2**16
_MOST_UNNAMED_COLUMNS = 64  # with more, each row may as well be a window of samples
_SMALL_BYTES = 2 * limits.SAMPLES_IN_MEMORY  # a number and its separator take two, so such a file is within the limit


@dataclass
class _Table:
    text: Text
    layout: Layout
    preamble: list[str]
    headings: list[Heading]
    roles: dict[int, Role]  # of the columns that hold numbers or times of day
    first_row: list[str]
    other_notes: list[str]
    _asked_before: bool = False

    @cached_property
    def waveforms(self) -> list[int]:
        return [column for column, role in self.roles.items() if role == "waveform"]

    def notes_on(self, column: int) -> list[str]:
        lines = notes.for_channel(self.preamble, column, self.waveforms)
        return [*self.other_notes, *lines, *self.headings[column].notes]

    def axes_of(self, column: int) -> list[int]:
        """Its column of times and its counter, as far as it has them."""
        times = [other for other, role in self.roles.items() if role == "time"]
        times.sort(key=lambda other: self.layout.kinds[other] == "number" and not is_time_name(self.name(other)))
        if times:
            # Where each channel has times of its own, they stand on its left.
            kind = _stem(self.name(times[0]))
            own = [other for other in times if other < column and _stem(self.name(other)) == kind]
            is_apart = own and any(times[0] < other < own[-1] for other in self.waveforms)
            times = own[-1:] if is_apart else times[:1]
        counters = [other for other, role in self.roles.items() if role == "counter"]
        # Beside times, a column without a name only numbers the rows.
        return times + [other for other in counters if self.name(other) or not times][:1]

    def name(self, column: int) -> str:
        return self.headings[column].name

    def rows(self, wanted: list[int]) -> Rows:
        """Most callers want one channel. One that asks for a second wants them all, which one pass then parses."""
        shared = self._all_rows if self._asked_before else None
        self._asked_before = True
        return shared or _parse(self, wanted)

    @cached_property
    def _all_rows(self) -> Rows | None:
        """None if one column is spoilt, since the others must still be readable."""
        if self.text.size <= _SMALL_BYTES:
            with suppress(ValueError):
                return _parse(self, list(self.roles))
        return None


def channels(path: Path) -> list[Channel]:
    limits.at_most("it", path.stat().st_size, limits.FILE_BYTES_IN_MEMORY, "bytes")
    return table_channels(path, [])


def table_channels(source: Path | bytes, other_notes: list[str]) -> list[Channel]:
    """`other_notes` are lines about the table that stand elsewhere, such as on another sheet."""
    text, lines = _head(source)
    if text.size > _SMALL_BYTES:
        _refuse_too_many_rows(text)
    if runs_across(text, lines):
        text, lines = _head(transposed(text).source)
        _refuse_too_many_rows(text)
    lines = lines[:-1] if text.size > _HEAD_BYTES else lines
    if not lines or len(lines[-1]) > _HEAD_BYTES // 4:
        raise _windows_in_rows("thousands of")
    layout = find_layout(lines)
    if _is_numbered_header(lines, layout):
        layout = replace(layout, first_line=layout.first_line + 1)
    preamble = [line for line in lines[: layout.first_line] if not is_blank(line)]
    body = lines[layout.first_line :]
    first, later = _some_rows(body, layout), _some_rows(body[::-1], layout)[::-1]
    headings = find_headings(preamble, first, layout)
    roles = _roles(headings, first, later, layout)
    table = _Table(text, layout, preamble, headings, roles, first[0] if first else [], other_notes)
    _refuse_windows(table, first)
    _refuse_alternating_rows(table, first)
    return [Channel(_name_of(table, column), column, partial(_load, table, column)) for column in table.waveforms]


def _head(source: Path | bytes) -> tuple[Text, list[str]]:
    with Text(source).open() as file:
        head = file.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES:  # it may end within a character
        head = head.rstrip(bytes(range(128, 256))) if head[:2] not in (b"\xff\xfe", b"\xfe\xff") else head
    decoded = decode(head)
    lines = decoded.text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return Text(source, re.sub("[lb]e$", "", decoded.encoding)), lines  # so that the byte-order mark is taken off


def _refuse_too_many_rows(text: Text) -> None:
    """Before it is parsed. A line that is longer than the head is a row of samples, which would be held whole."""
    marks = Counter[bytes]()
    with text.open() as file:
        while block := file.read(2**22):
            found = {mark: block.count(mark) for mark in (b"\n", b"\r")}
            if not any(found.values()):
                limits.at_most("it", text.size, _SMALL_BYTES, "bytes, in rows too long to read in parts")
            marks.update(found)
    limits.at_most("it", max(marks.values(), default=0), limits.SAMPLES_IN_MEMORY, "lines")


def _is_numbered_header(lines: list[str], layout: Layout) -> bool:
    """pandas names columns 0, 1, 2 when nobody else has."""
    if layout.first_line or layout.template:
        return False
    first = [field for field in layout.split(lines[0]) if field]
    fractional = any(layout.decimal in line for line in lines[1:2])
    return fractional and first == [str(number) for number in range(len(first))] and len(layout.kinds) > 1


def _some_rows(lines: list[str], layout: Layout) -> list[list[str]]:
    """The first rows that have a value in every column of numbers."""
    numeric = [column for column, kind in enumerate(layout.kinds) if kind == "number"]
    rows = (layout.split_row(line) for line in islice(lines, 8 * JUDGED_VALUES))
    whole = (row for row in rows if len(row) == len(layout.kinds) and all(_is_number(row[at]) for at in numeric))
    return list(islice(whole, JUDGED_VALUES))


def _number(field: str) -> float:
    return float(field.replace(",", ".").replace(MINUS, "-"))


def _is_number(field: str) -> bool:
    try:
        _number(field)
    except ValueError:
        return False
    return True


def _numbers(rows: list[list[str]], column: int) -> Array:
    return np.array([_number(row[column]) for row in rows])


def _roles(headings: list[Heading], first: list[list[str]], later: list[list[str]], layout: Layout) -> dict[int, Role]:
    roles: dict[int, Role] = {}
    kinds = layout.kinds
    for column, kind in enumerate(kinds):
        name = headings[column].name or headings[column].unit
        if kind == "clock" or (kind == "number" and len(kinds) > 1 and is_time_name(name) and len(name) > 1):
            roles[column] = "time"
        elif kind == "number" and kinds.count("number") > 1:
            leads = not roles or kinds[column - 1] == "empty"
            roles[column] = role_of(name, _numbers(first, column), _numbers(later, column), leads)
        elif kind == "number":
            roles[column] = "waveform"
    last = max(column for column in roles if kinds[column] == "number")
    if "waveform" not in roles.values() and not is_time_name(headings[last].name):
        roles[last] = "waveform"  # a test signal may well be a ramp
    return roles


def _stem(name: str) -> str:
    """What the names of like columns have in common: their first word, without a number."""
    return key_of(re.split(r"[\W\d_]", name.strip(), maxsplit=1)[0])


def _windows_in_rows(count: str) -> InputError:
    return InputError(
        f"its rows have {count} numbers each, so they may be windows of samples, and not one sample of each channel. "
        "Save each recording as one column"
    )


def _refuse_windows(table: _Table, rows: list[list[str]]) -> None:
    count = len(table.waveforms)
    is_wider_than_long = 32 <= count > len(rows) and table.text.size <= _HEAD_BYTES
    if count <= _MOST_UNNAMED_COLUMNS and not is_wider_than_long:
        return
    stem, alike = Counter(_stem(table.name(column)) for column in table.waveforms).most_common(1)[0]
    if 2 * alike < count or stem in ("ch", "chan", "channel", "ai", "sensor"):
        return
    for column in table.axes_of(table.waveforms[0]):
        if table.roles[column] == "time" and len(rows) > 1:
            is_clock = table.layout.kinds[column] == "clock"
            times = clock_seconds(pa.chunked_array([[r[column] for r in rows]])) if is_clock else _numbers(rows, column)
            tick = seconds_per_tick(table.name(column)) or 1.0
            if np.ptp(times) * tick / (len(rows) - 1) <= 1 / limits.SAMPLE_RATES[0]:
                return
    raise _windows_in_rows(f"{count:,}")


def _refuse_alternating_rows(table: _Table, rows: list[list[str]]) -> None:
    """`X: 1`, `Y: 2`, `X: 3`, each on a line of its own, would be read as one channel."""
    for column in range(max(table.waveforms, default=0)):
        labels = [row[column] for row in rows] if table.layout.kinds[column] == "text" else []
        turn = list(dict.fromkeys(labels))
        names_channels = _stem(table.name(column)) in ("", "axis", "channel", "sensor", "variable", "name", "signal")
        if names_channels and 2 <= len(turn) <= len(labels) // 4 and labels[len(turn) :] == labels[: -len(turn)]:
            raise InputError(f"its rows take turns among {', '.join(turn)}. Save a column for each")


def _name_of(table: _Table, column: int) -> str:
    name = table.name(column)
    if name in ("", "Data"):
        name = notes.stated_name(table.notes_on(column)) or name
        is_shared = len(table.waveforms) > 1 and notes.stated_name(table.preamble) == name
        name = "" if is_shared or name.isdecimal() else name
    return name or str(column)


def _load(table: _Table, column: int) -> Series:
    lines, axes = table.notes_on(column), table.axes_of(column)
    notes.refuse_spectrum(lines)
    rows = table.rows([column, *axes])
    rate = notes.stated_rate(lines)
    if rows.headers:
        _check_segments(table, column, rows.headers, rate)
    return Series(
        rows.columns[str(column)].to_numpy(),
        rate,
        unit_of(table.headings[column], table.headings) or notes.stated_unit(lines),
        _start(table, axes, lines),
        tuple(_axis(table, other, rows, lines) for other in axes),
    )


def _parse(table: _Table, columns: list[int]) -> Rows:
    names = [heading.name for heading in table.headings]
    clean = parse_clean(table.text, table.layout, columns)
    return clean or parse_with_care(table.text, table.layout, columns, names, table.preamble)


def _axis(table: _Table, column: int, rows: Rows, lines: list[str]) -> Axis:
    values, heading = rows.columns[str(column)], table.headings[column]
    if table.layout.kinds[column] == "clock":
        template = table.layout.template
        following = template.between[column + 1] if template else "".join(table.first_row[column + 1 : column + 2])
        return Axis(clock_seconds(values), 1.0, "arrival" if following.startswith(("->", "]", ">")) else "time")
    tick = seconds_per_tick(heading.unit) or seconds_per_tick(heading.name) or notes.stated_tick(lines)
    return axis_of(table.roles[column], values.to_numpy(), tick)


def _start(table: _Table, axes: list[int], lines: list[str]) -> datetime | None:
    if not (axes and table.first_row and table.layout.kinds[axes[0]] == "clock"):
        return notes.stated_start(lines)
    clock = table.first_row[axes[0]]
    with_date = " ".join(table.first_row[max(axes[0] - 1, 0) : axes[0] + 1])
    return parse_moment(clock) or parse_moment(with_date) or notes.stated_start(lines, clock)


def _check_segments(table: _Table, column: int, headers: dict[int, list[str]], rate: float | None) -> None:
    """Segments are joined only if each one's header goes on where the last left off."""
    first = table.notes_on(column)
    segments = {0: first} | {row: notes.for_channel(lines, column, table.waveforms) for row, lines in headers.items()}
    unit = notes.stated_unit(first)
    for row, lines in segments.items():
        if (notes.stated_rate(lines) or rate) != rate or (notes.stated_unit(lines) or unit) != unit:
            raise InputError(f"its sample rate or unit changes after sample {row:,}. Split the file there")
    offsets = [(row, at) for row, lines in segments.items() if (at := notes.stated_offset(lines)) is not None]
    if len({at for _, at in offsets}) < 2:
        moments = [(row, start) for row, lines in segments.items() if (start := notes.stated_start(lines))]
        offsets = [(row, (at - moments[0][1]).total_seconds()) for row, at in moments]
    if rate is not None:
        refuse_pauses(offsets, rate)
    elif len({at for _, at in offsets}) > 1 and not table.axes_of(column):
        raise InputError(f"a recording with another start time follows sample {offsets[1][0]:,}. Split the file there")
