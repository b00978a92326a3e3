"""A scan that can resume: rows are kept in SQLite beside the output until all are there."""

import csv
import hashlib
import json
import logging
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from bearing_edge import __version__, limits
from bearing_edge.diagnosis.files import Method
from bearing_edge.errors import BearingEdgeError, InputError
from bearing_edge.files import check_writable, replacing
from bearing_edge.io import ReadOptions
from bearing_edge.io.manifest import Entry, expand
from bearing_edge.progress import task
from bearing_edge.scan.rows import NUMBER_COLUMNS, TEXT_COLUMNS, Row
from bearing_edge.scan.workers import Chunk, on_ray, on_this_machine
from bearing_edge.text import printable, spreadsheet_safe

log = logging.getLogger(__name__)
_CHUNK_FILES, _CHUNK_BYTES = 32, 2**23
_ROW_GROUP = 8192


def _identity(method: Method) -> str:
    bundle, baseline = method.bundle, method.baseline
    parts: list[object] = [
        __version__,
        repr(replace(method, bundle=None, baseline=None)),
        bundle and (bundle.digest, bundle.labels, bundle.healthy_labels),
    ]
    parts += [(band.rpm, band.measures.tobytes()) for band in baseline.bands] if baseline else []
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _key(identity: str, entry: Entry) -> tuple[bytes, int]:
    """It changes if the file or the method does. And the file's size."""
    try:
        status = entry.path.stat()
        stamp = status.st_size, status.st_mtime_ns
    except (OSError, ValueError):
        stamp = 0, 0
    return hashlib.sha256(repr((identity, entry, stamp)).encode()).digest()[:16], stamp[0]


def scan_archive(
    data: Path,
    out: Path,
    method: Method,
    options: ReadOptions | None = None,
    workers: int | None = None,
    ray: str | None = None,
) -> dict[str, int]:
    """Writes a row for each file, in order, and returns the number of files in each state, or in `error`."""
    if out.suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"{out} must end in .parquet or .csv")
    if not data.exists():
        raise InputError(f"{data} is not a folder or a manifest")
    check_writable(out, data)
    progress = out.with_name(out.name + ".checkpoint")
    try:
        with closing(sqlite3.connect(progress)) as database:
            database.executescript("""
                PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS done (key BLOB PRIMARY KEY, row TEXT, failed INTEGER) WITHOUT ROWID;
                DELETE FROM done WHERE failed; DROP TABLE IF EXISTS wanted; CREATE TABLE wanted (key BLOB, file TEXT);
            """)  # fmt: skip
            _fill(database, data, out, method, options or ReadOptions(), workers or limits.usable_cores(), ray)
            counts = _write(database, out)
    except sqlite3.Error as error:
        raise BearingEdgeError(
            f"{progress}: {error}. If no other scan is using it, delete it and start again"
        ) from error
    progress.unlink()
    return counts


def _fill(
    database: sqlite3.Connection,
    data: Path,
    out: Path,
    method: Method,
    options: ReadOptions,
    workers: int,
    ray: str | None,
) -> None:
    identity, keys, resumed = _identity(method), dict[int, bytes](), 0

    def chunks() -> Iterator[Chunk]:
        nonlocal resumed
        chunk, size, made = list[Entry](), 0, 0
        for entry in expand([data], options):
            if entry.path.name == out.name and out.exists() and entry.path.samefile(out):
                if not data.is_dir() or not _is_results(out):
                    raise InputError(f"{out} is an input of this command; write the result somewhere else")
                continue
            key, length = _key(identity, entry)
            database.execute("INSERT INTO wanted VALUES (?, ?)", (key, printable(str(entry.path))))
            if database.execute("SELECT 1 FROM done WHERE key = ?", (key,)).fetchone():
                resumed += 1
                continue
            keys[id(entry)], size = key, size + length
            chunk.append(entry)
            # The first chunks are small, so that a few files still reach every worker.
            if len(chunk) > min(made // workers, _CHUNK_FILES - 1) or size >= _CHUNK_BYTES:
                yield chunk
                chunk, size, made = [], 0, made + 1
        if chunk:
            yield chunk

    done = (
        on_this_machine(identity, method, chunks(), workers) if ray is None else on_ray(identity, method, chunks(), ray)
    )
    with task("Scanning", None) as advance:
        for chunk, rows in done:
            for entry, row in zip(chunk, rows, strict=True):
                values = keys.pop(id(entry)), json.dumps(row), row["error"] is not None
                database.execute("INSERT OR REPLACE INTO done VALUES (?, ?, ?)", values)
                advance()
            database.commit()
    if resumed:
        log.info("%d files were already done.", resumed)


def _is_results(path: Path) -> bool:
    """An earlier scan's, as against a recording."""
    if path.suffix.lower() == ".csv":
        with path.open("rb") as file:
            return ",".join(TEXT_COLUMNS).encode() in file.read(200)
    import pyarrow.parquet as pq

    return set(TEXT_COLUMNS) <= set(pq.read_schema(path).names)


def _write(database: sqlite3.Connection, out: Path) -> dict[str, int]:
    counts: Counter[str] = Counter()

    def rows() -> Iterator[Row]:
        for file, stored in database.execute(
            "SELECT file, row FROM wanted JOIN done USING (key) ORDER BY wanted.rowid"
        ):
            row: Row = json.loads(stored) | {"file": file}
            counts[row["state"] or "error"] += 1
            yield row

    with replacing(out) as scratch:
        (_write_csv if out.suffix.lower() == ".csv" else _write_parquet)(rows(), scratch)
    return dict(counts.most_common())


def _write_csv(rows: Iterator[Row], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, [*TEXT_COLUMNS, *NUMBER_COLUMNS])
        writer.writeheader()
        writer.writerows(
            row | {name: row[name] and spreadsheet_safe(row[name]) for name in TEXT_COLUMNS} for row in rows
        )


def _write_parquet(rows: Iterator[Row], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema(
        [(name, pa.string()) for name in TEXT_COLUMNS] + [(name, pa.float64()) for name in NUMBER_COLUMNS]
    )
    with pq.ParquetWriter(path, schema) as writer:
        while group := list(islice(rows, _ROW_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))
