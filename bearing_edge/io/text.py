"""CSV and other text tables. `text_layout` finds how they are written, and pyarrow parses them."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from bearing_edge import limits
from bearing_edge.arrays import Array
from bearing_edge.errors import InputError
from bearing_edge.io.channels import Channel, Series
from bearing_edge.io.encoding import decode
from bearing_edge.io.headings import is_index_name, is_time_name, seconds_per_tick, stated_rate, stated_unit, unit_in
from bearing_edge.io.text_layout import CLOCK, MINUS, WHITESPACE, Layout, find_layout, is_blank, kind_of
from bearing_edge.io.time_axis import rate_from_times
from bearing_edge.signal.units import canonical_unit

_HEAD_BYTES = 2**16
_NEWLINE = re.compile(r"\r\n|\n|\r")
_DAY = 86_400


@dataclass
class _Table:
    path: Path
    encoding: str
    layout: Layout
    names: list[str]
    preamble: list[str]
    axis: int | None  # the column of times or sample numbers
    _asked_before: bool = False

    def columns(self, wanted: list[int]) -> Any:
        """Most callers want one channel. One that asks for a second wants them all, which one pass then parses."""
        shared = self._all_columns if self._asked_before else None
        self._asked_before = True
        return _parse(self, wanted) if shared is None else shared.select(list(map(str, wanted)))

    @cached_property
    def _all_columns(self) -> Any:
        """None if one is spoilt, since the others must still be readable."""
        with suppress(ValueError):
            return _parse(self, [n for n, kind in enumerate(self.layout.kinds) if kind == "number" or n == self.axis])
        return None

    def lines(self) -> list[str]:
        return _NEWLINE.split(self.path.read_bytes().decode(self.encoding, "replace").removeprefix("\ufeff"))


def channels(path: Path) -> list[Channel]:
    size = path.stat().st_size
    limits.at_most("it", size, limits.FILE_BYTES_IN_MEMORY, "bytes")
    with path.open("rb") as file:
        head = decode(file.read(_HEAD_BYTES))
    lines = _NEWLINE.split(str(head))[: -1 if size > _HEAD_BYTES else None]
    layout = find_layout(lines)
    if _is_numbered_header(lines, layout):
        layout = replace(layout, first_line=layout.first_line + 1)
    preamble = [line for line in lines[: layout.first_line] if not is_blank(line)]
    names = _names(preamble, layout)
    rows = [layout.split(line) for line in lines[layout.first_line :][:64] if layout.fits(line)]
    axes = [column for column in range(len(names)) if _is_axis(column, names[column], rows, layout)]
    axes.sort(key=lambda column: layout.kinds[column] == "number" and not is_time_name(names[column]))
    table = _Table(path, head.encoding, layout, names, preamble, axes[0] if axes else None)
    return [
        Channel(name or str(column), column, partial(_load, table, column))
        for column, name in enumerate(names)
        if layout.kinds[column] == "number" and column not in axes
    ]


def _is_numbered_header(lines: list[str], layout: Layout) -> bool:
    """pandas names columns 0, 1, 2 when nobody else has."""
    first = [field for field in layout.split(lines[layout.first_line]) if field]
    fractional = any(layout.decimal in line for line in lines[layout.first_line + 1 :][:1])
    numbered = first == [str(number) for number in range(len(first))]
    return layout.first_line == 0 and fractional and numbered and len(layout.kinds) > 1


def _names(preamble: list[str], layout: Layout) -> list[str]:
    """From the header line, with the units of a line below it in brackets."""
    width = len(layout.kinds)
    filled = max(column for column, kind in enumerate(layout.kinds) if kind != "empty") + 1
    rows = [
        layout.split(re.sub(r"\s+(?=[(\[])", "", line) if layout.delimiter == WHITESPACE else line)
        for line in (line.lstrip("#% ") for line in preamble[-2:])
    ]
    rows = [(row + [""] * width)[:width] if filled <= len(row) <= width + 1 else [] for row in rows]
    if not rows or not rows[-1] or stated_rate(preamble[-1:]):
        return [""] * width
    units = [field.strip("()[]") for field in rows[-1]]
    if len(rows) == 2 and rows[0] and all(not unit or canonical_unit(unit) or seconds_per_tick(unit) for unit in units):
        return [f"{name} ({unit})" if unit else name for name, unit in zip(rows[0], units, strict=True)]
    return rows[-1]


def _is_axis(column: int, name: str, rows: list[list[str]], layout: Layout) -> bool:
    if layout.kinds[column] != "number" or len(layout.kinds) == 1:
        return layout.kinds[column] == "clock"
    if is_time_name(name) and len(name) > 1:
        return True
    values = np.array([float(row[column].replace(",", ".").replace(MINUS, "-") or "nan") for row in rows])
    rising = len(values) >= 8 and layout.kinds.count("number") > 1 and bool((np.diff(values) > 0).all())
    return rising and (is_time_name(name) or is_index_name(name) or (column == 0 and name in ("", "#")))


def _load(table: _Table, column: int) -> Series:
    parsed = table.columns([column] if table.axis is None else [column, table.axis])
    rate = stated_rate(table.preamble)
    if table.axis is not None:
        if table.layout.kinds[table.axis] == "clock":
            measured = rate_from_times(_clock_seconds(parsed.column(1)), 1.0)
        else:
            measured = rate_from_times(parsed.column(1).to_numpy(), seconds_per_tick(table.names[table.axis]))
        rate = rate or measured
    name = table.names[column]
    return Series(parsed.column(0).to_numpy(), rate, unit_in(name) or stated_unit(table.preamble))


def _parse(table: _Table, columns: list[int]) -> Any:
    layout = table.layout
    # Whatever goes wrong here, the careful way finds the line and says what is wrong with it.
    with suppress(ValueError):
        if layout.delimiter == WHITESPACE:  # pyarrow can't take a run of spaces as one separator
            numbers = np.loadtxt(
                table.path, comments=None, skiprows=layout.first_line, ndmin=2, encoding=table.encoding
            )
            return pa.table({str(column): numbers[:, column] for column in columns})
        parsed = _read_csv(table, table.path, layout.first_line, layout.delimiter, table.encoding, columns)
        if not any(column.null_count for column in parsed.columns):
            return parsed
    return _read_csv(table, pa.BufferReader(_tidied(table, columns)), 0, "\t", "utf8", columns)


def _read_csv(table: _Table, source: Any, skip: int, delimiter: str, encoding: str, columns: list[int]) -> Any:
    kinds = table.layout.kinds
    # Types are stated, not inferred: a column whose first thousand values are whole numbers may still hold fractions.
    types = {str(column): pa.string() if kinds[column] == "clock" else pa.float64() for column in columns}
    if isinstance(source, Path):
        source = pa.OSFile(str(source))  # not by name, from which pyarrow would infer a compression
    with source:
        return csv.read_csv(
            source,
            csv.ReadOptions(
                skip_rows=skip,
                column_names=[str(column) for column in range(len(kinds))],
                encoding=encoding if encoding == "utf_16" else "utf8",
            ),
            csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=len(kinds) > 1),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                decimal_point=table.layout.decimal,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )


def _tidied(table: _Table, columns: list[int]) -> bytes:
    """The data rows, tab-separated, without the empty ones. Raises on the first line that isn't data."""
    layout, lines = table.layout, table.lines()
    filled = [number for number in range(layout.first_line, len(lines)) if not is_blank(lines[number])]
    spacings = np.diff(filled)
    if len(layout.kinds) == 1 and len(spacings) and spacings.min() != spacings.max():
        # In a table of one column, that is what a missing value looks like.
        raise InputError(
            f"line {filled[int(np.argmax(spacings > spacings.min()))] + 2:,} is empty: a value is missing there"
        )
    needed = max(column for column, kind in enumerate(layout.kinds) if kind in ("number", "clock")) + 1
    rows = []
    for number in filled:
        fields = layout.split(lines[number])
        if len(fields) < needed or any(fields[len(layout.kinds) :]):
            cause = ". The file is truncated, or has a footer" * (number == filled[-1] and len(fields) < needed)
            found = f"{len(fields)} of {len(layout.kinds)} columns"
            raise InputError(f"line {number + 1:,} has {found}: {lines[number][:60]!r}{cause}")
        row = [""] * len(layout.kinds)
        for column in columns:
            row[column] = fields[column].replace(MINUS, "-")
            if not layout.decimal_seen and not re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", row[column]):
                row[column] = row[column].replace(",", ".")
            if kind_of(row[column], layout.decimal) != layout.kinds[column]:
                problem = f"{row[column][:40]!r} is not a number" if row[column] else "a value is missing"
                raise InputError(f"line {number + 1:,}, column {table.names[column] or column}: {problem}")
        rows.append("\t".join(row))
    return "\n".join(rows).encode() + b"\n"


def _clock_seconds(column: Any) -> Array:
    """From the time of day alone, so that the date's spelling doesn't matter."""
    import pyarrow.compute as pc

    parts = pc.extract_regex(pc.replace_substring(column, ",", "."), CLOCK.pattern).combine_chunks()
    if parts.null_count:
        raise InputError(f"sample {parts.is_null().index(True).as_py() + 1:,} has no time of day")
    hours, minutes, seconds = (part.cast(pa.float64()).to_numpy() for part in parts.flatten())
    times = hours * 3600 + minutes * 60 + seconds
    past_midnight: Array = np.cumsum(np.diff(times, prepend=times[0]) < -_DAY / 2)
    return np.asarray(times + _DAY * past_midnight)
