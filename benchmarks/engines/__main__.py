"""Events per CPU-second, from Kafka to final counts with durable state.

Every engine reads the same two topics, loaded beforehand, joins them by id, and keeps confusion counts per
version, day and cohort. It is charged all the CPU of its processes, start-up included, until those counts
are final; they must equal the oracle's. The broker's CPU is charged to nobody.

The comparison favours the peers. The topics are keyed by id and partitioned alike, so they need no
repartition, while the worker routes every event itself. They are spared duplicates, corrections, unlabelled
cases, the labels' times, validation, expiry and intervals. Pathway and plain Faust are not made to wait for
their last state to be written. No peer is asked for weights or clusters.

Warm-up is the CPU of the same engine on 1,000 cases, plus all that its JIT compiler's threads take.
--long makes that under 5% for the worker and Kafka Streams. It needs 12 GB of memory and 30 GB of disk.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.engines import rivals, worker
from benchmarks.engines.events import Cases, generate, load
from benchmarks.engines.measure import Cost
from tests.services import Kafka

ENGINES = {
    "cohortwatch": "cohortwatch worker",
    "weighted": "cohortwatch worker, with weights and clusters",
    "kafka-streams": "Kafka Streams, exactly-once",
    "pathway": "Pathway, persistent",
    "quix": "Quix Streams, exactly-once",
    "faust": "Faust, a table write per event",
}
WORKERS = ["cohortwatch", "weighted"]
FEW_CASES, FAUST_CASES, USUAL_CASES, LONG_CASES = 1_000, 50_000, 2_000_000, 30_000_000


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.engines", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--long", action="store_true", help=f"{LONG_CASES:,} cases, and no slower peers")
    parser.add_argument("--cases", type=int)
    parser.add_argument("--only", nargs="+", choices=ENGINES)
    arguments = parser.parse_args()
    wanted = arguments.only or ([*WORKERS, "kafka-streams"] if arguments.long else ENGINES)
    most = arguments.cases or (LONG_CASES if arguments.long else USUAL_CASES)
    sizes = {name: min(most, FAUST_CASES) if name == "faust" else most for name in ENGINES if name in wanted}
    programs = {name: rivals.command(name, size) for name, size in sizes.items() if name not in WORKERS}

    with Kafka(java=["-Xmx1g"]) as kafka, tempfile.TemporaryDirectory() as scratch:
        loaded: dict[int, Cases] = {}
        for size in {FEW_CASES, *sizes.values()}:
            print(f"loading {size:,} cases", file=sys.stderr)
            loaded[size] = generate(size)
            load(kafka, loaded[size], f"bench-{size}")

        def run(name: str, size: int) -> Cost:
            prefix, folder = f"bench-{size}", Path(scratch, f"{name}-{size}")
            folder.mkdir()
            if name in WORKERS:
                return worker.run(kafka, prefix, loaded[size], folder, weighted=name == "weighted")
            return rivals.run(name, programs[name], kafka, prefix, loaded[size], folder)

        print("| Engine | Events | CPU s | Warm-up | Wall s | Peak MB | Events per CPU-second ", end="")
        print("| Worker's lead |\n|---|--:|--:|--:|--:|--:|--:|--:|")
        ours = []
        for name, size in sizes.items():
            start = run(name, FEW_CASES)
            cost = start if size == FEW_CASES else run(name, size)
            warm_up = start.cpu_seconds - start.compiling_seconds + cost.compiling_seconds
            rate = loaded[size].events / cost.cpu_seconds
            ours += [rate] * (name in WORKERS)
            lead = "" if name in WORKERS else ", ".join(f"{own / rate:.2f}x" for own in ours)
            print(
                f"| {ENGINES[name]} | {loaded[size].events:,} | {cost.cpu_seconds:.1f} "
                f"| {warm_up / cost.cpu_seconds:.1%} | {cost.wall_seconds:.0f} "
                f"| {cost.peak_bytes / 1e6:,.0f} | {rate:,.0f} | {lead} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
