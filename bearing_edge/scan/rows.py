"""The work that a worker does, wherever it runs: a few files to a row each."""

from collections.abc import Sequence
from typing import Any

from bearing_edge.diagnosis.files import Method, Outcome, diagnose_entry
from bearing_edge.diagnosis.verdict import Diagnoser
from bearing_edge.io.manifest import Entry
from bearing_edge.text import printable

Row = dict[str, Any]
TEXT_COLUMNS = ("file", "channel", "state", "label", "error", "reasons", "unit", "zone", "physics_pattern")
NUMBER_COLUMNS = ("confidence", "novelty", "health_index", "velocity_mm_s", "rms", "sample_rate", "seconds")
_diagnosers: dict[str, Diagnoser] = {}


def row_of(outcome: Outcome) -> Row:
    found = outcome.to_dict()
    nested = {
        "novelty": ("model", "novelty"),
        "health_index": ("health", "index"),
        "velocity_mm_s": ("velocity", "rms_mm_s"),
        "zone": ("velocity", "zone"),
        "physics_pattern": ("physics", "pattern"),
        "rms": ("quality", "rms"),
    }
    found |= {name: (found.get(group) or {}).get(key) for name, (group, key) in nested.items()}
    found["reasons"] = "; ".join(found.get("reasons", ())) or None
    texts = {name: found.get(name) and printable(found[name]) for name in TEXT_COLUMNS}
    return texts | {name: found.get(name) for name in NUMBER_COLUMNS}


def diagnose_rows(identity: str, method: Method, entries: Sequence[Entry]) -> list[Row]:
    """A process opens the model once for each `identity`."""
    if identity not in _diagnosers:
        _diagnosers.clear()
        _diagnosers[identity] = method.diagnoser(threads=1)
    return [row_of(diagnose_entry(_diagnosers[identity], method, entry)) for entry in entries]
