"""This tree's worker beside that of an earlier commit, in turns, on the topics of `make bench`.

Each figure is the median of its turns. Memory is the resident set once the worker has caught up.
"""

import argparse
import tempfile
from statistics import median

from benchmarks.engines.events import generate, load, monitor_file
from benchmarks.state import cost_of_report
from tests.integration.topics import read_all
from tests.integration.workers import Worker, checked_out
from tests.operators.state.topology import surviving
from tests.services import Kafka


def turn(kafka, cases, name, env):
    with Worker(kafka.address, monitor_file("bench", name), env=env, session_timeout=10) as worker:
        cpu, resident, _ = cost_of_report(worker, name, cases)
        held, open_cases = (sum(n for _, n in worker.samples(each)) for each in ("state_bytes", "open_cases"))
    messages = read_all(kafka, f"cohortwatch.{name}.cases-changelog")
    stored = surviving(((each.partition(), each.key()), each.value()) for each in messages)
    return cases.events / cpu, held / open_cases, sum(map(len, stored.values())) / open_cases, resident / 1e6


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.release", description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--cases", type=int, default=2_000_000)
    parser.add_argument("--turns", type=int, default=2)
    arguments = parser.parse_args()
    with Kafka(java=["-Xmx1g"]) as kafka, tempfile.TemporaryDirectory() as folder:
        cases, workers = (
            generate(arguments.cases),
            {arguments.commit: checked_out(arguments.commit, folder), "tree": {}},
        )
        load(kafka, cases)
        turns = [
            [turn(kafka, cases, f"bench-{number}-{index}", env) for index, env in enumerate(workers.values())]
            for number in range(arguments.turns)
        ]
    print("| Worker | Events per CPU-second | Each turn | Bytes a case: held | Stored | Resident MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, own in zip(workers, zip(*turns, strict=True), strict=True):
        speed, held, stored, resident = map(median, zip(*own, strict=True))
        each = ", ".join(f"{figures[0]:,.0f}" for figures in own)
        print(f"| {name} | {speed:,.0f} | {each} | {held:.2f} | {stored:.2f} | {resident:.0f} |")


if __name__ == "__main__":
    main()
