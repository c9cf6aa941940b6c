"""One shard through simulated years: its memory, and its changelog as compaction leaves it.

This runs the worker's own router, shard and journal on a manual clock, without a broker.
"""

import argparse
import tracemalloc

import numpy as np

from benchmarks.engines.events import monitor_file
from cohortwatch.instants import DAY
from cohortwatch.mapping.facts import Labels, Predictions, version_code
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.routing.batches import PLACES_PER_RECORD, InputTopic, OffsetRange
from cohortwatch.routing.router import Router, Span
from cohortwatch.schema.revisions import revised
from cohortwatch.state.shard import Shard

START = 20_454 * DAY
STEPS_A_DAY = 4
NO_ROWS = np.empty(0, np.intp)


def step_facts(random, now, size, version):
    ids = random.integers(0, 2**64, size, np.uint64), random.integers(0, 2**32, size, np.uint32)
    score = random.random(size, np.float32)
    codes, cells = np.full(size, version_code(version), np.uint32), random.integers(0, 40, size, np.uint32)
    predictions = Predictions(*ids, np.full(size, now), codes, cells, (score >= 0.5).astype(np.uint8), score)
    return predictions, Labels(
        *ids, np.full(size, now + 5 * DAY), (random.random(size) < score).astype(np.float32)
    )


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.year", description=__doc__)
    parser.add_argument("--cases-a-day", type=int, default=20_000)
    parser.add_argument("--days", type=int, default=720)
    arguments = parser.parse_args()
    text = monitor_file().replace("shards: 4", "shards: 1").replace("365d", "60d").replace("7d", "30d")
    monitor, random, size = (
        parse_monitor(text),
        np.random.default_rng(0),
        arguments.cases_a_day // STEPS_A_DAY,
    )
    revision, topic = revised(monitor, []), InputTopic("bench", "", 1)
    shard, stored, due, offsets, peak = (
        Shard(monitor, revision, 0, "bench", {}),
        {},
        [],
        {"predictions": 0, "labels": 0},
        0,
    )
    tracemalloc.start()
    print("| Days | Peak open cases | Memory, MB | Changelog, MB | Records |\n|--:|--:|--:|--:|--:|")
    for step in range(arguments.days * STEPS_A_DAY):
        now, version = START + step * DAY // STEPS_A_DAY, f"v{step // (30 * STEPS_A_DAY)}"
        predictions, labels = step_facts(random, now, size, version)
        due.append(labels)
        arrived = {
            "predictions": predictions,
            "labels": due.pop(0) if len(due) > 5 * STEPS_A_DAY else labels[:0],
        }
        for side, facts in arrived.items():
            router, rows, start = Router(monitor, side, revision), np.arange(len(facts)), offsets[side]
            offsets[side] += len(facts)
            mapped = Mapped(facts, rows, [], NO_ROWS, NO_ROWS, {version_code(version): version})
            end = offsets[side] * PLACES_PER_RECORD
            batches = [
                *router.route(mapped, [Span(0, start, offsets[side], start + rows)], topic),
                *router.broadcast([OffsetRange(0, end, end, read_until=now)], topic),
            ]
            shard.receive((batch for _, batch in batches), shard.cursor + len(batches))
        entry = shard.checkpoint().entry
        for key, value in [*entry.preamble, entry.commit]:
            stored[key] = len(key) + len(value) if value else 0
        del entry
        stored = {key: length for key, length in stored.items() if length}
        now_held = [
            shard.state.open_cases,
            tracemalloc.get_traced_memory()[0],
            sum(stored.values()),
            len(stored),
        ]
        peak = np.maximum(peak, now_held)
        if (step + 1) % (90 * STEPS_A_DAY) == 0:
            last = (step + 1) // STEPS_A_DAY
            sizes = f"{peak[1] / 1e6:.1f} | {peak[2] / 1e6:.1f}"
            print(f"| {last - 89} to {last} | {peak[0]:,} | {sizes} | {peak[3]} |")
            peak = 0


if __name__ == "__main__":
    main()
