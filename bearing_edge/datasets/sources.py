"""What `DATA` stands for on the command line: a manifest, a folder of classes, or a public data set's name."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from bearing_edge.datasets.corpus import Labelled, load_corpus
from bearing_edge.datasets.download import locate
from bearing_edge.datasets.public import DATASETS
from bearing_edge.errors import InputError
from bearing_edge.io import ReadOptions
from bearing_edge.io.manifest import read_labelled

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    name: str
    corpus: list[Labelled]
    # A public data set's protocol.
    window: int | None = None
    hop: float | None = None


def is_public(data: str) -> bool:
    """A file or folder of the same name takes precedence."""
    return data.partition(":")[0].lower() in DATASETS and not Path(data).exists()


def load_dataset(data: str, options: ReadOptions | None = None, folder: Path | None = None) -> Dataset:
    """A public one is `name` or `name:condition`, read from `folder` or else downloaded."""
    options = options or ReadOptions()
    if not is_public(data):
        if not Path(data).exists():
            raise InputError(f"{data} is not a file or folder, nor one of the data sets {', '.join(DATASETS)}")
        return Dataset(data, load_corpus(read_labelled(Path(data), options)))
    name, _, wanted = data.lower().partition(":")
    public = DATASETS[name]
    condition = next((known for known in public.conditions if wanted in ("", known.lower())), None)
    if condition is None:
        raise InputError(
            f"{name} has no condition {wanted!r}. Use one of: {', '.join(f'{name}:{c}' for c in public.conditions)}"
        )
    log.info("%s: %s", name, public.terms)
    entries = list(public.entries(condition))
    paths = locate(name, [entry.path.name for entry in entries], folder)
    # Only the channel is the user's to change: the rates and units are facts about the files.
    entries = [
        replace(e, path=path, options=ReadOptions(channel=options.channel).over(e.options))
        for e, path in zip(entries, paths, strict=True)
    ]
    return Dataset(f"{name}:{condition}", load_corpus(entries), public.window, public.hop)
