"""A bundle to and from its file."""

from dataclasses import asdict, astuple
from typing import Any

import numpy as np

from bearing_edge.arrays import Array
from bearing_edge.bundle.container import read_container, write_container
from bearing_edge.bundle.contents import Bundle, Clusters, Examples, Seen
from bearing_edge.bundle.familiar import FamiliarSpectra
from bearing_edge.bundle.folding import Affine
from bearing_edge.bundle.migration import spectra_of_clusters, spectra_of_examples
from bearing_edge.files import PathLike

FORMAT_VERSION = 2
_AS_IS = ("model", "options", "sample_rate", "window", "unit", "stripped", "int8_ranges", "training")


def write_bundle(bundle: Bundle, path: PathLike) -> None:
    content = {name: getattr(bundle, name) for name in (*_AS_IS, "labels", "healthy_labels", "channels")}
    content["seen"] = [astuple(span) for span in bundle.seen]
    groups = {"weights": bundle.weights} | {
        name: asdict(getattr(bundle, name))
        for name in ("calibration", "check", "feature_clusters", "familiar", "classical")
    }
    arrays = {f"{group}/{name}": array for group, members in groups.items() for name, array in members.items()}
    write_container(path, "bundle", FORMAT_VERSION, content, arrays)


def _group(arrays: dict[str, Array], group: str) -> dict[str, Any]:
    members = {name.removeprefix(f"{group}/"): array for name, array in arrays.items() if name.startswith(f"{group}/")}
    return {
        name: array.astype(np.int64 if name == "targets" else np.float32, copy=False) for name, array in members.items()
    }


def _familiar(content: dict[str, Any], arrays: dict[str, Array]) -> FamiliarSpectra:
    if stored := _group(arrays, "familiar"):
        return FamiliarSpectra(**stored)
    if content["stripped"]:
        return spectra_of_clusters(Clusters(**_group(arrays, "spectrum_clusters")), content["window"])
    calibration, check = (Examples(**_group(arrays, name)) for name in ("calibration", "check"))
    return spectra_of_examples(calibration, check, content["training"].get("recipe") == "robust")


def _classical(arrays: dict[str, Array]) -> Affine:
    fits = Affine(**_group(arrays, "classical"))
    return Affine(fits.weight[None], fits.bias[None]) if fits.bias.ndim == 1 else fits  # version 1 has one


def read_bundle(path: PathLike) -> Bundle:
    with read_container(path, "bundle", FORMAT_VERSION) as (content, arrays):
        return Bundle(
            weights=_group(arrays, "weights"),
            labels=tuple(content["labels"]),
            healthy_labels=tuple(content["healthy_labels"]),
            channels=tuple(content.get("channels", ())),  # version 1 has none
            calibration=Examples(**_group(arrays, "calibration")),
            check=Examples(**_group(arrays, "check")),
            feature_clusters=Clusters(**_group(arrays, "feature_clusters")),
            familiar=_familiar(content, arrays),
            classical=_classical(arrays),
            seen=tuple(Seen(str(digest), int(start), int(stop)) for digest, start, stop in content["seen"]),
            **{name: content[name] for name in _AS_IS},
        )
