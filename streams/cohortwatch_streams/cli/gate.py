"""`cohortwatch gate`"""

import argparse
from datetime import UTC, datetime

from cohortwatch.errors import BadInput
from cohortwatch_streams.cli.exports import add_export_arguments, as_json, export_options, show

_STATUS = {"promote": 0, "hold": 3, "reject": 4}
_SELECTORS = ("incumbent", "challenger", "metric")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 promote, 3 hold, 4 reject, 1 failure, 2 bad usage or input."
    add_export_arguments(parser, required=False)
    parser.add_argument("--format", choices=["table", "json"], default="table")
    worker = parser.add_argument_group("in place of files")
    worker.add_argument("--url", help="a running worker; its token is read from COHORTWATCH_TOKEN")
    worker.add_argument("--monitor", metavar="NAME", help="needed when the worker runs several")
    selectors = parser.add_argument_group("only the comparisons with this")
    for name in _SELECTORS:
        selectors.add_argument(f"--{name}", metavar="NAME")


def run(arguments: argparse.Namespace) -> int:
    from cohortwatch_streams.render.table import printable

    wanted = {name: text for name in _SELECTORS if (text := getattr(arguments, name)) is not None}
    if arguments.url and not (arguments.predictions or arguments.config or arguments.as_of):
        from cohortwatch_streams.connections.worker import fetch_report
        from cohortwatch_streams.serve.gate import decide

        decision = decide(fetch_report(arguments.url, arguments.monitor), datetime.now(UTC), **wanted)
    elif arguments.predictions and arguments.config and not (arguments.url or arguments.monitor):
        from cohortwatch_streams import api

        with export_options(arguments) as options:
            decision = api.gate(**options, **wanted)
    else:
        raise BadInput("give either PREDICTIONS with --config, or --url alone")
    if arguments.format == "json":
        show(as_json(decision))
    else:
        show("\n".join([decision.verdict, *(f"  - {printable(reason)}" for reason in decision.reasons)]))
    return _STATUS[decision.verdict]
