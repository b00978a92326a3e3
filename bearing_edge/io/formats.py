"""Which files are recordings: what a folder offers, and what is passed over."""

from pathlib import Path

_NOT_RECORDINGS = {".md", ".pdf", ".png", ".jpg", ".jpeg", ".html", ".ini", ".db", ".json", ".toml", ".tdms_index"}
_NOT_RECORDINGS |= {".bearing", ".baseline", ".checkpoint", ".checkpoint-wal", ".checkpoint-journal", ".part", ".tmp"}
_NOT_RECORDINGS |= {".jsonl", ".labels", ".sqlite", ".sqlite-wal", ".sqlite-shm", ".db-wal", ".db-shm", ".db-journal"}
_JSON_HEAD_BYTES = 2**12


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$", "__MACOSX")) or name.casefold().startswith(("readme", "license", "licence"))


def is_recording_name(name: str) -> bool:
    """Whether a file or folder of this name is worth opening. For a file on disk, `is_recording_file` knows more."""
    return not _is_hidden(name) and Path(name).suffix.casefold() not in _NOT_RECORDINGS


def is_recording_file(path: Path) -> bool:
    """By its name. Only the content tells a JSON recording from a sidecar or a report, so that is looked at."""
    if path.suffix.casefold() != ".json":
        return is_recording_name(path.name)
    if _is_hidden(path.name) or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            head = file.read(_JSON_HEAD_BYTES)
    except OSError:
        return False
    return b'"payload"' in head and any(key in head for key in (b'"protected"', b'"interval_ms"', b'"sensors"'))
