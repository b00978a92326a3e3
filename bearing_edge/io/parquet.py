"""Parquet tables: a column for each channel, and perhaps one for time."""

from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bearing_edge import limits
from bearing_edge.arrays import Array
from bearing_edge.errors import InputError
from bearing_edge.io.channels import Channel, Series
from bearing_edge.io.headings import is_index_name, is_time_name, seconds_per_tick, stated_rate, unit_in
from bearing_edge.io.time_axis import rate_from_times


def _column(file: pq.ParquetFile, name: str) -> Array:
    column = file.read([name]).column(0)
    if column.null_count:
        raise InputError(f"{name} has a missing value in row {column.is_null().index(True).as_py() + 1:,}")
    values: Array = column.to_numpy()
    return values


def _load(path: Path, name: str, axis: str | None) -> Series:
    with pq.ParquetFile(path) as file:
        limits.at_most("it", file.metadata.num_rows, limits.SAMPLES_IN_MEMORY, "rows")
        notes = (file.schema_arrow.metadata or {}) | (file.schema_arrow.field(name).metadata or {})
        rate = stated_rate([(b"%s=%s" % note).decode(errors="replace") for note in notes.items() if len(note[1]) < 64])
        measured = None if axis is None else rate_from_times(_column(file, axis), seconds_per_tick(axis))
        return Series(_column(file, name), rate or measured, notes.get(b"unit", b"").decode() or unit_in(name))


def channels(path: Path) -> list[Channel]:
    schema = pq.read_schema(path)
    numeric = [field.name for field in schema if pa.types.is_floating(field.type) or pa.types.is_integer(field.type)]
    axes = [field.name for field in schema if pa.types.is_timestamp(field.type) or pa.types.is_duration(field.type)]
    axes += [name for name in numeric if is_time_name(name)]
    return [
        Channel(name, schema.names.index(name), partial(_load, path, name, axes[0] if axes else None))
        for name in numeric
        if name not in axes and not is_index_name(name)
    ]
