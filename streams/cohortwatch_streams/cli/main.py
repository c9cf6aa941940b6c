"""The `cohortwatch` command."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from cohortwatch.errors import BadInput, Failure

# Each has a module of its name here, with `add_arguments(parser)` and `run(arguments) -> exit status`.
COMMANDS = {
    "demo": "run the whole pipeline on simulated claims",
    "init": "write a monitor file from a sample of files or topics",
    "check": "try a monitor file on a sample, and change nothing",
    "audit": "report on exported predictions and labels",
    "gate": "decide whether a challenger may be promoted",
    "backtest": "list the findings that a monitor would have raised on past data",
    "explain": "list the cases behind a finding, and look for leads in all their fields",
    "worker": "monitor Kafka topics",
    "load": "give a live monitor history from files",
    "simulate": "feed simulated claims to a broker",
    "schema": "print the JSON Schema of the monitor file",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="cohortwatch", description="Learn whether a model is failing some group of people."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in words[:1]:
            module = import_module(f"cohortwatch_streams.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    try:
        return int(arguments.run(arguments))
    except (BadInput, Failure) as error:
        print(f"cohortwatch: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except MemoryError:
        print("cohortwatch: out of memory; allow it more, or read a shorter period", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def launch() -> NoReturn:
    """Leaves without shutting the interpreter down, which Arrow's threads can crash and Faust's can stall."""
    # Imports and batches make tens of thousands of objects, hardly any of them in a cycle.
    gc.set_threshold(200_000)
    try:
        status = main()
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        status = 1
    except Exception:
        status = 1
        sys.excepthook(*sys.exc_info())
    sys.stderr.flush()
    os._exit(status)
