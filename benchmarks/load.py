"""`cohortwatch load` on a year of Parquet, into Apache Kafka. CPU is the whole process's, start-up included.

Ids are 36 characters long. Nineteen in twenty cases have a label, and retention is 60 days.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import Process
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cohortwatch.instants import DAY
from tests.services import Kafka

REGIONS = [f"region-{number}" for number in range(8)]
MONITOR = f"""
name: NAME
maturity: 30d
predictions: {{topic: p, id: id, time: at, version: version, score: score, threshold: 0.5}}
labels: {{topic: l, id: id, time: at, label: label}}
cohorts: {{region: {{values: {REGIONS}}}, age: {{edges: [40]}}}}
"""
MONTHS = 12


def write_year(folder, cases):
    random, size, now = np.random.default_rng(0), cases // MONTHS, time.time_ns() // 1000
    for month in range(MONTHS):
        at = now - (395 - 30 * month) * DAY + np.sort(random.integers(0, 30 * DAY, size))
        ids = pc.utf8_lpad(pa.array(random.integers(0, 2**63, size)).cast(pa.string()), 36, "x")
        score = random.random(size)
        predictions = {
            "id": ids,
            "at": pa.array(at, pa.timestamp("us")),
            "version": pa.repeat(f"v{month}", size),
            "score": score,
            "region": pa.array(REGIONS).take(random.integers(0, len(REGIONS), size)),
            "age": random.integers(18, 80, size),
        }
        labelled = pa.array(at + random.integers(0, 30 * DAY, size), pa.timestamp("us"))
        labels = pa.table({"id": ids, "at": labelled, "label": random.random(size) < score})
        for side, table in ("predictions", pa.table(predictions)), ("labels", labels[: size * 19 // 20]):
            (folder / side).mkdir(exist_ok=True)
            pq.write_table(table, folder / side / f"{month}.parquet")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.load", description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[3_000_000, 12_000_000])
    print("| Cases | Events | Events per CPU-second | Peak MB |\n|--:|--:|--:|--:|")
    with Kafka() as kafka:
        for cases in parser.parse_args().cases:
            with tempfile.TemporaryDirectory() as scratch:
                folder, events = Path(scratch), cases * 39 // 20
                # Apart, since a child's peak memory starts at its parent's.
                writer = Process(target=write_year, args=(folder, cases))
                writer.start()
                writer.join()
                (folder / "monitor.yaml").write_text(MONITOR.replace("NAME", f"load-{cases}"))
                words = [
                    "load",
                    "predictions",
                    "labels",
                    "--config",
                    "monitor.yaml",
                    "--broker",
                    kafka.address,
                ]
                command = [sys.executable, "-m", "cohortwatch_streams", *words]
                with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as loading:
                    said, (_, status, usage) = loading.stdout.read(), os.wait4(loading.pid, 0)
            assert status == 0 and f" {cases:,} cases are new" in said, said
            rate = events / (usage.ru_utime + usage.ru_stime)
            print(f"| {cases:,} | {events:,} | {rate:,.0f} | {usage.ru_maxrss / 1e3:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
