"""Events per CPU-second, from Kafka to final counts with durable state.

Every engine reads the same two topics, loaded beforehand, joins them by id, and keeps confusion counts per
version, day and cohort. It is charged all the CPU of its processes, start-up included, until those counts
are final; they must equal the oracle's. The broker's CPU is charged to nobody.

The comparison favours the peers. The topics are keyed by id and partitioned alike, so they need no
repartition, while the worker routes every event itself. They are spared duplicates, corrections, unlabelled
cases, the labels' times, validation, expiry and intervals. Pathway and plain Faust are not made to wait for
their last state to be written.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.engines import rivals, worker
from benchmarks.engines.events import generate, load
from tests.services import Kafka

ENGINES = {
    "cohortwatch": "cohortwatch worker",
    "kafka-streams": "Kafka Streams, exactly-once",
    "pathway": "Pathway, persistent",
    "quix": "Quix Streams, exactly-once",
    "faust": "Faust, a table write per event",
}
FAUST_CASES = 50_000


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.engines", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--cases", type=int, default=2_000_000)
    parser.add_argument("--only", nargs="+", choices=ENGINES, default=list(ENGINES))
    arguments = parser.parse_args()
    names = [name for name in ENGINES if name in arguments.only]
    programs = {name: rivals.command(name) for name in names if name != "cohortwatch"}

    with Kafka(java=["-Xmx1g"]) as kafka, tempfile.TemporaryDirectory() as scratch:
        loaded, ours = {}, None
        print("| Engine | Events | CPU s | Wall s | Peak MB | Events per CPU-second | Worker's lead |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        for name in names:
            size = min(arguments.cases, FAUST_CASES) if name == "faust" else arguments.cases
            prefix, folder = f"bench-{size}", Path(scratch, name)
            folder.mkdir()
            if size not in loaded:
                print(f"loading {size:,} cases", file=sys.stderr)
                loaded[size] = generate(size)
                load(kafka, loaded[size], prefix)
            cases = loaded[size]
            if name in programs:
                cost = rivals.run(name, programs[name], kafka, prefix, cases, folder)
            else:
                cost = worker.run(kafka, prefix, cases, folder)
                ours = cases.events / cost.cpu_seconds
            rate = cases.events / cost.cpu_seconds
            lead = f"{ours / rate:.1f}x" if ours and name in programs else ""
            print(
                f"| {ENGINES[name]} | {cases.events:,} | {cost.cpu_seconds:.1f} | {cost.wall_seconds:.0f} "
                f"| {cost.peak_bytes / 1e6:,.0f} | {rate:,.0f} | {lead} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
