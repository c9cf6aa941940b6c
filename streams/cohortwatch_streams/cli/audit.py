"""`cohortwatch audit`"""

import argparse

from cohortwatch.errors import BadInput
from cohortwatch_streams.cli.exports import add_export_arguments, as_json, export_options, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_export_arguments(parser)
    parser.add_argument("--format", choices=["table", "json", "html"], default="table")
    parser.add_argument(
        "--corrections", metavar="FILE", help="write each label correction to a new JSON Lines file"
    )
    add_sketch_arguments(parser)


def add_sketch_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("in place of a monitor file").add_argument
    flag("--label", metavar="COLUMN", help="the true outcome")
    flag("--prediction", metavar="COLUMN", help="the predicted class")
    flag("--score", metavar="COLUMN", help="or a score, positive from --threshold up")
    flag("--threshold", type=float, metavar="NUMBER")
    flag("--score-for", choices=["positive", "negative"], help="the class that a high score points to")
    flag(
        "--error-cap", type=float, metavar="NUMBER", help="for a numeric outcome; larger errors count as this"
    )
    flag("--by", action="append", metavar="COLUMN", help="cohorts; repeat for more; age:40,65 makes bands")
    flag("--id", action="append", metavar="COLUMN", help="what joins the files; repeat for several columns")
    flag("--version", metavar="COLUMN", help="the model version")
    flag(
        "--positive",
        action="append",
        metavar="WORD",
        help="a label that means yes, unless it is 1, true or yes",
    )
    flag("--negative", action="append", metavar="WORD", help="a label that means no")
    flag("--class", action="append", dest="classes", metavar="NAME", help="each class of a multi-class model")
    flag("--metric", action="append", dest="metrics", metavar="NAME", help="report only these")
    flag("--time", metavar="COLUMN", help="when the decision was made")
    flag("--label-time", metavar="COLUMN", help="when the label came")
    flag("--maturity", metavar="DURATION", help="how long a label takes to come, such as 30d")
    flag("--time-format", metavar="PATTERN", help="such as %%d/%%m/%%Y")
    flag("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")


def run(arguments: argparse.Namespace) -> int:
    import msgspec

    from cohortwatch_streams import api

    with export_options(arguments) as options:
        report = api.audit(**options)
        if arguments.corrections:
            records = msgspec.json.Encoder().encode_lines(api.label_corrections(**options))
            try:
                with open(arguments.corrections, "xb") as file:
                    file.write(records)
            except OSError as error:
                raise BadInput(f"{arguments.corrections}: {error.strerror}") from None
    if arguments.format == "json":
        show(as_json(report))
    elif arguments.format == "html":
        show(report.to_html() or "")
    else:
        from cohortwatch_streams.render.table import render_table

        show(render_table(report))
    return 0
