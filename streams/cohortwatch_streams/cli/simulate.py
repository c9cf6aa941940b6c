"""`cohortwatch simulate`"""

import argparse

from cohortwatch.errors import BadInput

MOST_CLAIMS_A_SECOND = 5_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group(required=True).add_argument
    either("--broker", metavar="HOST:PORT", help="feed claims.predictions and claims.labels until stopped")
    either("--print-monitor", action="store_true", help="print the monitor file for these claims")
    parser.add_argument(
        "--rate", type=int, default=400, metavar="N", help="claims a second (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N")


def run(arguments: argparse.Namespace) -> int:
    from cohortwatch_streams.demo.claims import MONITOR_FILE

    if arguments.print_monitor:
        print(MONITOR_FILE.read_text("utf-8"), end="")
        return 0
    if not 0 < arguments.rate <= MOST_CLAIMS_A_SECOND:
        raise BadInput(f"--rate must be from 1 to {MOST_CLAIMS_A_SECOND}")

    import asyncio

    from cohortwatch_streams.demo.feed import simulate

    asyncio.run(simulate(arguments.broker, rate=arguments.rate, seed=arguments.seed))
    return 0
