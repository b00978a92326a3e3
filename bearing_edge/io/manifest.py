"""Lists of recordings: a CSV manifest, or a folder with a subfolder for each class."""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from bearing_edge import limits
from bearing_edge.errors import InputError
from bearing_edge.io.encoding import decode
from bearing_edge.io.headings import RATE_NAMES, key_of
from bearing_edge.io.recording import ReadOptions

_COLUMNS = {
    key_of(name): name for name in ("path", "label", "bearing_id", "channel", "unit", "scale", "rpm", "bearing")
}
_COLUMNS |= dict.fromkeys(RATE_NAMES, "sample_rate") | dict.fromkeys(("file", "filename", "filepath"), "path")
_COLUMNS |= {"class": "label", "units": "unit", "speedrpm": "rpm"}
_HEADER_WITHIN = 50  # lines
_NOT_RECORDINGS = {".md", ".pdf", ".png", ".jpg", ".jpeg", ".html", ".ini", ".db", ".json", ".toml", ".tdms_index"}
_NOT_RECORDINGS |= {".bearing", ".baseline", ".checkpoint", ".checkpoint-wal", ".checkpoint-journal", ".part", ".tmp"}


@dataclass(frozen=True)
class Entry:
    path: Path
    label: str | None = None
    bearing_id: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    rpm: float | None = None
    bearing: str | None = None
    part: str | None = None  # train, validation or test, where a public data set's protocol fixes it


def is_recording_name(name: str) -> bool:
    hidden = name.startswith((".", "~$", "__MACOSX")) or name.casefold().startswith(("readme", "license", "licence"))
    return not hidden and Path(name).suffix.casefold() not in _NOT_RECORDINGS


def is_manifest(path: Path) -> bool:
    """A table with a column of paths, as against one of samples."""
    if path.suffix.casefold() not in (".csv", ".tsv", ".txt") or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            lines = str(decode(file.read(4096))).splitlines()[:_HEADER_WITHIN]
    except (OSError, InputError):
        return False  # reading it as a recording will say what is wrong
    for line in lines:
        names = [_COLUMNS.get(key_of(name)) for name in re.split(r"[,;\t|]", line)]
        # A recording's preamble may say `File, pump.csv`, so an alias of `path` counts only beside another column.
        if "path" in names and (len(set(filter(None, names))) > 1 or key_of(line) == "path"):
            return True
    return False


def natural_order(name: str) -> list[int | str]:
    """So that 2.wav comes before 10.wav, which matters to a trend."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def walk(folder: Path) -> Iterator[Path]:
    """The recordings in and below a folder, in the order of their names."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(filter(is_recording_name, folders), key=natural_order)
        paths = (Path(parent, name) for name in sorted(files, key=natural_order) if is_recording_name(name))
        yield from (path for path in paths if not is_manifest(path))


def expand(paths: Iterable[Path], options: ReadOptions) -> Iterator[Entry]:
    """The recordings that files, folders and manifests stand for, in order. In a folder, manifests are passed over."""
    for path in paths:
        if path.is_dir():
            files = walk(path)
            if (first := next(files, None)) is None:
                raise InputError(f"{path} holds no recordings")
            yield from (Entry(file, options=options) for file in chain([first], files))
        elif is_manifest(path):
            yield from read_manifest(path, options, need_labels=False)
        else:
            yield Entry(path, options=options)


def read_labelled(data: Path, defaults: ReadOptions) -> list[Entry]:
    """Entries that all have labels. Spellings that differ only in case or spacing are one label."""
    if data.is_dir():
        classes = sorted(child for child in data.iterdir() if child.is_dir() and is_recording_name(child.name))
        entries = [Entry(path, child.name, options=defaults) for child in classes for path in walk(child)]
        if not entries:
            manifests = ", ".join(sorted(path.name for path in data.glob("*.csv"))[:5])
            raise InputError(
                f"{data} has no subfolder of recordings for each class"
                + (manifests and f". Is one of these its manifest? {manifests}")
            )
    else:
        entries = read_manifest(data, defaults, need_labels=True)
    labels, bearings = _spellings([e.label for e in entries]), _spellings([e.bearing_id for e in entries])
    return [replace(entry, label=labels[entry.label], bearing_id=bearings[entry.bearing_id]) for entry in entries]


def same_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _spellings(names: list[str | None]) -> dict[str | None, str | None]:
    commonest = {same_name(name): name for name, _ in reversed(Counter(filter(None, names)).most_common())}
    return {name: name and commonest[same_name(name)] for name in names}


def read_manifest(path: Path, defaults: ReadOptions, need_labels: bool) -> list[Entry]:
    """A row's own values take precedence over `defaults`."""
    try:
        limits.at_most("it", path.stat().st_size, limits.MANIFEST_BYTES, "bytes")
        content = path.read_bytes()
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise InputError("it is a workbook. Save the sheet as CSV")
        entries = [
            _entry(path.parent, line, row, defaults, need_labels)
            for line, row in _rows(str(decode(content)), need_labels)
        ]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error
    if not entries:
        raise InputError(f"{path}: it lists no recordings")
    return entries


def _rows(text: str, need_labels: bool) -> Iterator[tuple[int, dict[str, str]]]:
    required = ["path", "label"] if need_labels else ["path"]
    lines = io.StringIO(text, newline="")
    for header_line in range(1, _HEADER_WITHIN + 1):  # noqa: B007
        line = lines.readline()
        headers = {
            mark: [_COLUMNS.get(key_of(name)) for name in next(csv.reader([line], delimiter=mark), [])]
            for mark in ",;\t|"
        }
        delimiter = max(headers, key=lambda mark: sum(map(bool, headers[mark])))
        names = headers[delimiter]
        if all(name in names for name in required):
            break
    else:
        raise InputError(f"a manifest needs a header line with the column{'s' * need_labels} {' and '.join(required)}")
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InputError(f"line {header_line}: there are two columns for {repeated[0]}")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")
    for fields in reader:
        number, cells = header_line + reader.line_num, [cell.strip(" \t\xa0\x1a\u200b") for cell in fields]
        if any(cells[len(names) :]):
            raise InputError(
                f"line {number} has more values than the header has columns; quote any that hold {delimiter!r}"
            )
        repeats_header = [_COLUMNS.get(key_of(cell)) for cell in cells] == names
        if any(cells) and not repeats_header and not (cells[0].startswith("#") and not any(cells[1:])):
            yield number, {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}


def _entry(folder: Path, line: int, row: dict[str, str], defaults: ReadOptions, need_labels: bool) -> Entry:
    try:
        if "path" not in row or (need_labels and "label" not in row):
            raise InputError(f"the {'label' if 'path' in row else 'path'} is missing")
        rate, scale, rpm = (_number(name, row.get(name)) for name in ("sample_rate", "scale", "rpm"))
        if rpm is not None:
            limits.within("rpm", rpm, limits.SPEEDS)
        channel, bearing = (_whole(row.get(name)) for name in ("channel", "bearing"))
        options = ReadOptions(rate, channel, row.get("unit"), scale).over(defaults)
    except InputError as error:
        raise InputError(f"line {line}: {error}") from error
    return Entry(
        folder / row["path"].replace("\\", "/"), row.get("label"), row.get("bearing_id"), options, rpm, bearing
    )


def _whole(text: str | None) -> str | None:
    """A column of whole numbers with blanks comes back from pandas as 6205.0."""
    return text and re.sub(r"^(\d+)[.,]0+$", r"\1", text)


def _number(name: str, text: str | None) -> float | None:
    if text is None:
        return None
    digits = re.sub(r"[\s']|(hz|rpm)$", "", text.casefold())
    if name != "scale" and re.fullmatch(r"[1-9]\d?[.,]\d{3}", digits):
        if name == "rpm":
            raise InputError(
                f"rpm {text!r} may have a thousands separator or a decimal mark. Write it without grouping"
            )
        digits = re.sub(r"[.,]", "", digits)  # as a fraction it would be below any sample rate
    elif grouped := re.fullmatch(r"(\d{1,3}([.,])\d{3})(?!\2)[.,](\d+)", digits):
        digits = f"{grouped[1].replace(grouped[2], '')}.{grouped[3]}"
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        raise InputError(f"{name} {text!r} is not a number") from None
