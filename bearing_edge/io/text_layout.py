"""Works out, from its first lines, how a table of numbers is written."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import filterfalse, islice
from typing import Literal

from bearing_edge.errors import InputError

Kind = Literal["number", "clock", "text", "empty"]
WHITESPACE, MINUS = " ", "\N{MINUS SIGN}"
_JUDGED_LINES = 100
_NUMBER = {
    mark: re.compile(rf"[+-]?((\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
    for mark in ".,"
}
_NO_VALUE = re.compile(r"#\S+|n/?a|null|none|-+|\?", re.IGNORECASE)
CLOCK = re.compile(r"(?:^|[ T])(?P<hour>\d{1,2}):(?P<minute>\d\d):(?P<second>\d\d(?:[.,]\d+)?)", re.ASCII)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal: str
    kinds: tuple[Kind, ...]
    first_line: int  # of the data, counted from 0
    decimal_seen: bool = True  # False if the first lines hold only whole numbers

    def split(self, line: str) -> list[str]:
        return _split(line, self.delimiter)

    def fits(self, line: str) -> bool:
        """Whether this is a row of data, though perhaps one with missing values."""
        found = _kinds(line, self.delimiter, self.decimal)
        if len(found) != len(self.kinds) or "number" not in found:
            return False
        return all(
            kind in (expected, "empty") or expected in ("text", "empty")
            for kind, expected in zip(found, self.kinds, strict=True)
        )

    def resembles(self, line: str) -> bool:
        fields = self.split(line)
        return len(fields) == len(self.kinds) and any(
            kind_of(f, self.decimal) == "number" or _NO_VALUE.fullmatch(f) for f in fields
        )


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:
        return line.split()
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter), [])]


def kind_of(field: str, decimal: str) -> Kind:
    if _NUMBER[decimal].fullmatch(field.replace(MINUS, "-")):
        return "number"
    return "clock" if CLOCK.search(field) else "text" if field else "empty"


def _kinds(line: str, delimiter: str, decimal: str) -> tuple[Kind, ...]:
    return tuple(kind_of(field, decimal) for field in _split(line, delimiter))


def is_blank(line: str) -> bool:
    return not line.strip(' \t,;|"\x1a')


def _candidate(lines: list[str], judged: list[str], delimiter: str, decimal: str) -> tuple[Layout, int] | None:
    """The layout under these marks, and how many of the judged lines are numbers under it."""
    rows = [_kinds(line, delimiter, decimal) for line in judged]
    patterns = Counter(row for row in rows if "number" in row)
    if not patterns:
        return None
    # A column is of numbers if a good part of it is, so that the rest is reported and not the column passed over.
    usual, matching = patterns.most_common(1)[0]
    common = [row for row, count in patterns.most_common() if len(row) == len(usual) and 4 * count >= matching]
    kinds = max(common, key=lambda row: row.count("number"))
    if len(kinds) == 1 and delimiter != ";":  # one column has no delimiter; `;` stands for it
        return None
    probe = Layout(delimiter, decimal, kinds, 0)
    filled = [index for index, line in enumerate(lines) if not is_blank(line)]
    for position, index in enumerate(filled):
        # A lone number in a preamble is followed by words. A first row is followed by another, sound or spoilt.
        following = [lines[other] for other in filled[position + 1 : position + 2]]
        if probe.fits(lines[index]) and all(probe.resembles(line) for line in following):
            # Fields that are neither numbers nor times suggest that these marks cut the lines wrongly.
            return replace(probe, first_line=_below_header(lines, filled[:position], probe, index)), matching * (
                2 - ("text" in kinds)
            )
    return None


def _below_header(lines: list[str], above: list[int], layout: Layout, first_sound: int) -> int:
    """Spoilt rows between the header and the first sound one are data too, and must be reported as such."""
    first = first_sound
    for index in reversed(above):
        if not layout.resembles(lines[index]):
            return first if len(layout.split(lines[index])) == len(layout.kinds) > 1 else first_sound
        first = index
    return first_sound


def find_layout(lines: list[str]) -> Layout:
    judged = list(islice(filterfalse(is_blank, reversed(lines)), _JUDGED_LINES))[::-1]
    marks = [(delimiter, decimal) for delimiter in (";", "\t", "|", ",", WHITESPACE) for decimal in ".,"]
    text = ";." + "".join(judged)
    marks = [(delimiter, decimal) for delimiter, decimal in marks if decimal in text and delimiter in text]
    scored = {mark: found for mark in marks if (found := _candidate(lines, judged, *mark))}
    if not scored:
        raise InputError("no table of numbers was found in it")
    best = max(scored.values(), key=lambda found: found[1])[0]
    columns, decimals = scored.get((",", ".")), scored.get((";", ","))
    if (
        columns
        and decimals
        and len(decimals[0].kinds) == 1
        and best in (columns[0], decimals[0])
        and min(columns[1], decimals[1]) * 2 > len(judged)
    ):
        best = _columns_or_decimals(lines, judged, columns[0], decimals[0])
    _refuse_grouped_digits(judged, best)
    return replace(best, decimal_seen=any(best.decimal in line for line in judged if best.fits(line)))


def _columns_or_decimals(lines: list[str], judged: list[str], columns: Layout, decimals: Layout) -> Layout:
    """`12,5` is one number with a decimal comma, or two whole numbers."""
    rows = [line.strip() for line in judged if decimals.fits(line)]
    if any(re.fullmatch(r"-0,\d+|-?\d+,0\d+|[^,]+|.*e.*", row, re.IGNORECASE) for row in rows):
        return decimals
    header = [line for line in lines[: columns.first_line] if not is_blank(line)][-1:]
    if header:
        return columns if len(columns.split(header[0])) == 2 else decimals
    raise InputError(
        f"{rows[0]!r} may be one number with a decimal comma or two columns. Add a header line to say which"
    )


def _refuse_grouped_digits(judged: list[str], layout: Layout) -> None:
    """Among whole numbers such as 987, `1,024` is far more likely a thousand than a fraction."""
    rows = [layout.split(line) for line in judged if layout.fits(line)]
    for column in zip(*rows, strict=True):
        marked = [field for field in column if layout.decimal in field]
        grouped = marked and all(re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", field) for field in marked)
        if grouped and any(re.fullmatch(r"-?\d{3}", field) for field in column):
            raise InputError(
                f"{marked[0]!r} may have a thousands separator or a decimal mark. Save it without grouping"
            )
