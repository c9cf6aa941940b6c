"""CPU time of StreamingBoundingBox at D = 7, against the tutorial's recipe: python -m benchmarks.box"""

from time import process_time

import numpy as np

from benchmarks.study.peers import baseline_box
from benchmarks.study.tables import table
from cohortwatch.confidence.box import StreamingBoundingBox

MEANS = np.array([0.8, 0.28, 0.52, 0.29, 0.5, 0.33, 0.42])


def milliseconds(work, arguments):
    started = process_time()
    for argument in arguments:
        work(argument)
    return 1000 * (process_time() - started) / len(arguments)


def row(rng, name, draw, history):
    box = StreamingBoundingBox(alpha=0.05, dimension=7)
    for _ in range(max(history // 100_000, 1)):
        ys = draw(rng, min(history, 100_000))
        box.observe_many(ys)
    ours = milliseconds(box.observe, draw(rng, 500))
    if history > 100_000:
        return [name, f"{history:,}", f"{ours:.3f}", "", ""]
    baseline = milliseconds(baseline_box, [ys] * 3)
    return [name, f"{history:,}", f"{ours:.3f}", f"{baseline:.1f}", f"{baseline / ours:.0f}"]


if __name__ == "__main__":
    draws = {
        "0 and 1": lambda rng, count: rng.random((count, 7)) < MEANS,
        "continuous": lambda rng, count: rng.beta(3 * MEANS, 3 * (1 - MEANS), (count, 7)),
    }
    rng = np.random.default_rng(0)
    baseline_box(draws["0 and 1"](rng, 10))  # its imports are not what is timed
    rows = [row(rng, name, draw, n) for name, draw in draws.items() for n in (1_000, 100_000, 10_000_000)]
    print(table(["Values", "Observations", "observe with bounds, ms", "Baseline box, ms", "Ratio"], rows))
