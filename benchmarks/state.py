"""Speed, memory and recovery of one worker on Apache Kafka, with 2M open cases and with 20M.

CPU is the whole process's, start-up included. Memory is the resident set once the worker has caught up, less
that of a worker with next to no cases. Recovery is a `kill -9`, then a new process up to its first report.
"""

import argparse
import time

import psutil

from benchmarks.engines.events import generate, load, monitor_file
from tests.integration.workers import Worker
from tests.services import Kafka


def cost_of_report(worker, name, cases):
    while not ((report := worker.report(name)) and report["as_of"]):
        assert worker.running, worker.log()
        time.sleep(1)
    whole = [row for row in report["cohorts"] if not row["cohort"]]
    assert sum(row["eligible"] for row in whole) == len(cases.decided)
    assert sum(row["mature"] for row in whole) == cases.has_label.sum()
    process = psutil.Process(worker.process.pid)
    cpu = sum(process.cpu_times()[:2])
    time.sleep(12)
    status = dict(line.split(":") for line in open(f"/proc/{process.pid}/status"))  # noqa: SIM115
    return cpu, process.memory_info().rss, 1024 * int(status["VmHWM"].split()[0])


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.state", description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[2_000_000, 20_000_000])
    print("| Open cases | Events per CPU-second | Resident MB | Peak MB | Bytes a case | ", end="")
    print("Recovered per CPU-second | Peak MB in recovery |\n|--:|--:|--:|--:|--:|--:|--:|")
    with Kafka(java=["-Xmx1g"]) as kafka:
        empty = None
        for size in [1_000, *parser.parse_args().cases]:
            cases, name = generate(size), f"state-{size}"
            load(kafka, cases, name)
            monitor = monitor_file(name, name).replace("shards: 4", "shards: 8")
            with Worker(kafka.address, monitor, session_timeout=10) as worker:
                cpu, resident, peak = cost_of_report(worker, name, cases)
                if empty is None:
                    empty = resident
                    continue
                worker.stop(kill=True)
                recovery, recovered, recovery_peak = cost_of_report(worker.start(), name, cases)
            resident = max(resident, recovered)
            print(
                f"| {size:,} | {cases.events / cpu:,.0f} | {resident / 1e6:,.0f} | {peak / 1e6:,.0f} "
                f"| {(resident - empty) / size:.1f} | {size / recovery:,.0f} | {recovery_peak / 1e6:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
