"""Commands for a whole plant: live sensors, and archives."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bearing_edge.cli import options as shared
from bearing_edge.cli.output import BAD_INPUT, print_json, say
from bearing_edge.signal.zones import DEFAULT_ZONES


def monitor(
    config: Annotated[Path, Argument(metavar="CONFIG.toml", help="The measuring points and the outputs.")],
    check: Annotated[bool, Option("--check", help="Only check the configuration and the files that it names.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON lines, also on a terminal.")] = False,
) -> None:
    """Watch live sensors and raise alarms, until stopped or until every source has ended."""
    from bearing_edge.monitor.config import read_config
    from bearing_edge.monitor.preflight import check_config
    from bearing_edge.monitor.service import Monitor, stop_on_signals

    settings = read_config(config)
    if check:
        check_config(settings)
        print_json({"config": str(config), "points": len(settings.points)}) if as_json else say(
            f"{config} is valid: {len(settings.points)} points."
        )
        return
    from bearing_edge.monitor.sinks import JsonLines, Sink
    from bearing_edge.reports.alarm import alarm_html
    from bearing_edge.reports.live import LiveTable

    with ExitStack() as stack:
        shown: Sink = LiveTable() if sys.stdout.isatty() and not as_json else JsonLines(settings.output.verdicts)
        service = stack.enter_context(Monitor(settings, [shown], alarm_html))
        stack.enter_context(stop_on_signals(service))
        service.run()


def scan(
    data: Annotated[Path, Argument(metavar="DATA", help="A folder or a manifest.")],
    out: Annotated[Path, Option(metavar="RESULTS", help="A .parquet or .csv file.")],
    model: shared.Model = None,
    baseline: shared.BaselinePath = None,
    rpm: shared.Rpm = None,
    bearing: shared.BearingSpec = None,
    sample_rate: shared.SampleRate = None,
    channel: shared.Channel = None,
    unit: shared.Unit = None,
    scale: shared.Scale = None,
    zones: shared.Zones = DEFAULT_ZONES,
    backend: shared.BackendName = "auto",
    precision: shared.Precision = None,
    workers: Annotated[int | None, Option(min=1, max=4096, help="Processes. Default: one for each core.")] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use this Ray cluster, whose nodes must all see the files.")
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Diagnose an archive of any size into a table. After an interruption, the same command resumes."""
    from bearing_edge.files import check_writable
    from bearing_edge.io import ReadOptions
    from bearing_edge.scan import scan_archive

    method = shared.method_of(model, baseline, rpm, bearing, zones, backend, precision)
    check_writable(out, data, *filter(None, (model, baseline)))
    counts = scan_archive(data, out, method, ReadOptions(sample_rate, channel, unit, scale), workers, ray)
    if as_json:
        print_json({"results": str(out), "files": sum(counts.values()), "states": counts})
    else:
        say(f"Wrote {out}: " + ", ".join(f"{count:,} {state}" for state, count in counts.items()))
    if "error" in counts:
        raise typer.Exit(BAD_INPUT)
