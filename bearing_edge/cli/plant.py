"""Commands for a whole plant."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bearing_edge.cli.output import print_json, say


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
