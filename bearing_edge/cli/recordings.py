"""Commands that look at recordings."""

from pathlib import Path
from typing import Annotated

import typer

from bearing_edge.cli import options as shared
from bearing_edge.cli.output import BAD_INPUT, print_json, say
from bearing_edge.errors import InputError
from bearing_edge.files import check_writable
from bearing_edge.progress import track
from bearing_edge.signal.zones import DEFAULT_ZONES


def inspect(
    files: shared.Files,
    sample_rate: shared.SampleRate = None,
    channel: shared.Channel = None,
    unit: shared.Unit = None,
    scale: shared.Scale = None,
    as_json: shared.AsJson = False,
) -> None:
    """Show each file's channels, rate, unit, length and signal quality."""
    from bearing_edge.io import ReadOptions
    from bearing_edge.io.inspection import inspect_entry
    from bearing_edge.io.manifest import expand
    from bearing_edge.reports.terminal import print_inspection

    failed = False
    for entry in expand(files, ReadOptions(sample_rate, channel, unit, scale)):
        found = inspect_entry(entry)
        failed |= "error" in found
        (print_json if as_json else print_inspection)(found)
    if failed:
        raise typer.Exit(BAD_INPUT)


def diagnose(
    files: shared.Files,
    model: shared.Model = None,
    baseline: shared.BaselinePath = None,
    rpm: shared.Rpm = None,
    bearing: shared.BearingSpec = None,
    report: shared.Report = None,
    sample_rate: shared.SampleRate = None,
    channel: shared.Channel = None,
    unit: shared.Unit = None,
    scale: shared.Scale = None,
    zones: shared.Zones = DEFAULT_ZONES,
    backend: shared.BackendName = "auto",
    precision: shared.Precision = None,
    engine: Annotated[Path | None, typer.Option(help="A TensorRT engine from `build --out`.")] = None,
    threads: shared.Threads = 1,
    as_json: shared.AsJson = False,
) -> None:
    """Say what state each recording is in, from a model, a baseline, the bearing's geometry, or any mix."""
    from bearing_edge.diagnosis.files import diagnose_entry
    from bearing_edge.files import write_atomically
    from bearing_edge.io import ReadOptions
    from bearing_edge.io.manifest import expand
    from bearing_edge.reports.diagnosis import DiagnosisReport, summary_lines

    method = shared.method_of(model, baseline, rpm, bearing, zones, backend, precision, engine)
    entries = list(expand(files, ReadOptions(sample_rate, channel, unit, scale)))
    if report is not None:
        check_writable(report, *files, *(entry.path for entry in entries), *filter(None, (model, baseline, engine)))
    diagnoser, page, failed = method.diagnoser(threads), DiagnosisReport(), False
    for entry in track(entries, "Diagnosing"):
        outcome = diagnose_entry(diagnoser, method, entry)
        failed |= outcome.error is not None
        if as_json:
            print_json(outcome.to_dict())
        else:
            for line in summary_lines(outcome):
                say(line)
        if report is not None:
            page.add(outcome)
    if report is not None:
        write_atomically(report, page.html().encode())
    if failed:
        raise typer.Exit(BAD_INPUT)


def baseline(
    files: shared.Files,
    out: Annotated[Path, typer.Option(metavar="BASELINE", help="The file to write.")],
    rpm: shared.Rpm = None,
    add: Annotated[
        bool, typer.Option("--add", help="Add to the baseline in --out, at another speed for instance.")
    ] = False,
    sample_rate: shared.SampleRate = None,
    channel: shared.Channel = None,
    unit: shared.Unit = None,
    scale: shared.Scale = None,
    as_json: shared.AsJson = False,
) -> None:
    """Learn what one measuring point is like when its machine is healthy."""
    from bearing_edge.diagnosis.baseline import make_baseline, read_baseline, write_baseline
    from bearing_edge.io import ReadOptions, read_recording
    from bearing_edge.io.manifest import expand

    entries = list(expand(files, ReadOptions(sample_rate, channel, unit, scale)))
    if len(labels := {entry.label.casefold() for entry in entries if entry.label}) > 1:
        raise InputError(
            f"a baseline is made from healthy recordings alone, and these are labelled {', '.join(sorted(labels))}"
        )
    check_writable(out, *files, *(entry.path for entry in entries))
    recordings = (
        (read_recording(e.path, e.options), rpm if e.rpm is None else e.rpm) for e in track(entries, "Measuring")
    )
    made = make_baseline(recordings, read_baseline(out) if add else None)
    write_baseline(made, out)
    bands = [{"rpm": band.rpm, "seconds": round(len(band.measures) * made.seconds, 1)} for band in made.bands]
    if as_json:
        print_json({"baseline": str(out), "sample_rate": made.sample_rate, "unit": made.unit, "speed_bands": bands})
        return
    say(
        f"Wrote {out}: "
        + ", ".join(
            f"{b['seconds']:g} s at {'any speed' if b['rpm'] is None else format(b['rpm'], 'g') + ' rpm'}"
            for b in bands
        )
    )
