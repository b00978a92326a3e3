"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from bearing_edge.diagnosis.files import Method

BundlePath = Annotated[Path, Argument(metavar="BUNDLE", help="A file from `train`.")]
Data = Annotated[
    str,
    Argument(
        metavar="DATA", help="A manifest, a folder with a subfolder for each class, or cwru, pu, sdust, seu or jnu."
    ),
]
Files = Annotated[list[Path], Argument(metavar="FILE...", help="Recordings, folders of them, or manifests.")]
DataFolder = Annotated[
    Path | None, Option("--data-dir", help="Where a public data set's files are. Default: download them.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object on each line.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Also write a report.")]

SampleRate = Annotated[float | None, Option(metavar="HZ", help="For files that don't state their own.")]
Channel = Annotated[str | None, Option(help="A name, a dotted path into a struct, or a column counted from 0.")]
Channels = Annotated[
    list[str] | None,
    Option("--channel", help="A name, a dotted path, a column counted from 0, or all. May be repeated."),
]
Unit = Annotated[str | None, Option(help="Of the samples after --scale: g, mg, m/s2, mm/s, ...")]
Scale = Annotated[float | None, Option(help="Multiplies the samples. Integer WAV is +-1 at full scale before it.")]

Model = Annotated[Path | None, Option(metavar="BUNDLE", help="A trained model.")]
BaselinePath = Annotated[Path | None, Option("--baseline", metavar="BASELINE", help="A file from `baseline`.")]
Rpm = Annotated[float | None, Option(help="The shaft's speed.")]
BearingSpec = Annotated[
    str | None, Option(metavar="SPEC", help="6205, or balls=9,ball=7.94,pitch=39.04, or bpfo=..,bpfi=..,bsf=..,ftf=..")
]
Zones = Annotated[
    str, Option(help="ISO 20816 velocity zones: group1 or group2, -rigid or -flexible; or three limits in mm/s.")
]
BackendName = Annotated[str, Option(help="auto, cpu, onnxruntime, cuda or tensorrt.")]
Precision = Annotated[str | None, Option(help="fp32, fp16 or int8. Default: the backend's own.")]
Threads = Annotated[int, Option(help="CPU threads for the model.")]


def method_of(
    model: Path | None,
    baseline: Path | None,
    rpm: float | None,
    bearing: str | None,
    zones: str,
    backend: str,
    precision: str | None,
    engine: Path | None = None,
) -> "Method":
    from bearing_edge.bundle import read_bundle
    from bearing_edge.diagnosis.baseline import read_baseline
    from bearing_edge.diagnosis.files import Method

    return Method(
        read_bundle(model) if model else None,
        read_baseline(baseline) if baseline else None,
        rpm,
        bearing,
        zones,
        backend,
        precision,
        engine,
    )
