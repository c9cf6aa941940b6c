"""`cohortwatch explain`"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING

from cohortwatch.errors import BadInput
from cohortwatch_streams.cli.audit import add_sketch_arguments
from cohortwatch_streams.cli.exports import add_export_arguments, as_json, export_options, show

if TYPE_CHECKING:
    from cohortwatch.explanation.leads import Quotient
    from cohortwatch_streams.explain.explanation import Explanation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_export_arguments(parser, required=False)
    add = parser.add_argument
    add("--finding", required=True, metavar="ID", help="as on the status page, in an alert or in a report")
    add("--broker", metavar="HOST:PORT", help="read the monitor's input topics, in place of files")
    add(
        "--cases",
        type=Path,
        metavar="FILE",
        help="write the cases in the finding's numerator to a new CSV file",
    )
    add("--format", choices=["table", "json"], default="table")
    add_sketch_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from msgspec.structs import replace

    from cohortwatch_streams import api
    from cohortwatch_streams.explain.spreadsheet import write_csv
    from cohortwatch_streams.render.table import WIDTH, printable

    if arguments.cases and arguments.cases.exists():
        raise BadInput(f"{arguments.cases} exists already, and explain overwrites nothing")
    with export_options(arguments) as options:
        result = api.explain(**options, finding=arguments.finding, broker=arguments.broker)
    if arguments.cases:
        write_csv(result.cases, arguments.cases)
    if arguments.format == "json":
        show(as_json(replace(result, cases=len(result.cases))))
    else:
        lines = map(printable, _lines(result, arguments.cases))
        show("\n".join(fill(line, WIDTH, subsequent_indent="     " * line.startswith(" ")) for line in lines))
    return 0


def _lines(result: "Explanation", written: Path | None) -> Iterator[str]:
    from cohortwatch.report.words import plural

    yield result.finding.summary
    yield from (f"Note: {note}" for note in result.notes)
    searched = plural(len(result.searched), "field")
    yield ""
    if result.slices:
        yield f"Leads among {searched}, chosen on half the cases and measured on the rest; not causes:"
    else:
        yield f"No lead among {searched}: no slice that stood out in half of the cases did so in the others."
    for number, lead in enumerate(result.slices, 1):
        where = " and ".join(
            f"{name}: {'missing' if value is None else value}" for name, value in lead.fields.items()
        )
        share = "" if lead.share_of_excess is None else f" It holds {lead.share_of_excess:.0%} of the excess."
        yield f"  {number}. {where}"
        yield f"     Measured: {_rate(lead.measured)}, against {_rate(lead.rest)} outside it.{share}"
        yield f"     In both halves: {_rate(lead)}."
    cases = f"{plural(len(result.cases), 'case')} in the numerator"
    yield from ("", f"Wrote the {cases} to {written}." if written else f"--cases FILE writes the {cases}.")


def _rate(counts: "Quotient") -> str:
    estimate = "undefined" if counts.estimate is None else f"{counts.estimate:.3g}"
    return f"{estimate} ({round(counts.numerator, 2):,} of {round(counts.denominator, 2):,})"
