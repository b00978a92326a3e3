"""Text whose samples run along its rows, not down its columns."""

import io
import re
from collections.abc import Iterator
from itertools import islice, zip_longest

from bearing_edge.errors import InputError
from bearing_edge.io.text_layout import is_blank
from bearing_edge.io.text_rows import Text

_MOST_ROWS = 16  # with more, they are hardly channels
_FEWEST_SAMPLES = 32
_JUDGED_CHARACTERS = 2_000
_NUMBER = re.compile(r"(?<![\w.])\d[\d.]*(?:[eE][+-]?\d+)?(?!\w)")


def _is_long_row(line: str) -> bool:
    start = line[:_JUDGED_CHARACTERS]
    return len(start) > 2 * _FEWEST_SAMPLES and len(_NUMBER.findall(start)) >= _FEWEST_SAMPLES


def runs_across(text: Text, head: list[str]) -> bool:
    """Whether all its numbers are in a few long rows. `head` is its first lines, of which the last may be cut off."""
    last = next((line for line in reversed(head) if not is_blank(line)), "")
    if not _is_long_row(last) and not (len(head) > 1 and _is_long_row(head[-2])):
        return False
    return len(list(islice(filter(_is_long_row, text.lines()), _MOST_ROWS + 1))) <= _MOST_ROWS


def transposed(text: Text) -> Text:
    """With a column for each long row. Other lines stay above them as notes, and a row's label becomes its header."""
    notes: list[str] = []
    rows: list[Iterator[str]] = []
    for number, line in enumerate(text.lines(), 1):
        if _is_long_row(line):
            if not _only_numbers_columns(line):
                rows.append(_fields(line))
        elif rows and not is_blank(line):
            raise InputError(f"line {number:,} is far shorter than the row of samples above it: {line[:60]!r}")
        elif len(line) < _JUDGED_CHARACTERS:
            notes.append(f"{line}\n")
    result = io.BytesIO()
    result.write("".join(notes).encode())
    for fields in zip_longest(*rows, fillvalue=""):
        result.write(("\t".join(fields) + "\n").encode())
    return Text(result.getvalue())


def _only_numbers_columns(line: str) -> bool:
    """pandas writes 0, 1, 2 above the samples."""
    return _NUMBER.findall(line[:_JUDGED_CHARACTERS])[:_FEWEST_SAMPLES] == list(map(str, range(_FEWEST_SAMPLES)))


def _fields(line: str) -> Iterator[str]:
    line = line.strip(" []")
    start = line[:_JUDGED_CHARACTERS]
    mark = next((mark for mark in ";\t|" if start.count(mark) > 2), " " if re.search(r"\d +-?\d", start[50:]) else ",")
    pattern = r"(\S+)" if mark == " " else rf"\s*?(\"[^\"]*\"|[^{mark}]*)(?:[{mark}]|$)"
    return (found[1].strip(' "') for found in re.finditer(pattern, line))
