"""`cohortwatch check`"""

import argparse
import time

from cohortwatch.errors import BadInput
from cohortwatch_streams.cli.exports import show
from cohortwatch_streams.cli.sampling import add_sample_arguments, open_feeds
from cohortwatch_streams.files.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", metavar="PREDICTIONS", nargs="?", help="an export, as for `audit`")
    parser.add_argument("labels", metavar="LABELS", nargs="?", help="the same (default: PREDICTIONS)")
    parser.add_argument(
        "--config", required=True, metavar="FILE", help="alone, only the file itself is checked"
    )
    parser.add_argument("--redis", metavar="URL", help="also try what a worker does with Redis")
    add_sample_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from cohortwatch_streams.files.monitor import load_monitor
    from cohortwatch_streams.onboarding.remarks import Remarks
    from cohortwatch_streams.onboarding.trial import try_out

    if arguments.broker and (arguments.predictions or arguments.attributes):
        raise BadInput("give either files or --broker; the monitor file names the topics")
    monitor, remarks, progress = load_monitor(arguments.config), Remarks(), Progress()
    remarks.heading(f"Monitor {monitor.name}")
    remarks.fine(
        f"{arguments.config} is valid: a {monitor.task} outcome in {monitor.cohort_slots.size:,} cohorts"
    )
    if arguments.attributes and "attributes" not in monitor.sides:
        raise BadInput("no cohort reads the attributes: give one `from: attributes`")
    names = {side: getattr(arguments, side) or arguments.predictions for side in monitor.sides}
    try:
        if arguments.broker:
            from cohortwatch_streams.onboarding.cluster import check_cluster

            check_cluster(arguments.broker, monitor, remarks)
            names = {side: monitor.input(side).topic for side in monitor.sides}
        if arguments.redis:
            from cohortwatch_streams.onboarding.redis import check_redis

            check_redis(arguments.redis, monitor.name, remarks)
        if names["predictions"]:
            try_out(monitor, open_feeds(arguments, names, progress), time.time_ns() // 1000, remarks)
    finally:
        progress.clear()
        show("\n".join(remarks.lines))
    if remarks.problems:
        raise BadInput(f"found {remarks.problems} problem{'s' * (remarks.problems > 1)}")
    return 0
