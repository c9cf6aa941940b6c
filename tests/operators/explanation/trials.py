"""Cases with 20 fields of noise, and perhaps a planted slice or rings. Run it for the figures in the docs."""

import sys
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cohortwatch.explanation.slices import Search

VALUES = [2, 2, 3, 3, 4, 5, 6, 8, 10, 12, 20, 50, 200, 1000]  # of each field of words; six more are numbers


class World(NamedTuple):
    cases: int = 2_000
    planted: str | None = None  # "value", "range" or "pair": a tenth of the cases, which fail 35% for 10%
    ring: float = 1  # the mean size of those that fail together
    in_rings: float = 1  # the share of them
    shared: float = 1  # the share of the fields in which a ring's cases are alike
    spread: int = 1  # over how many places in the order of time a ring's cases lie


WORLDS = {
    "a planted value": World(planted="value"),
    "a planted range": World(planted="range"),
    "a planted pair of values": World(planted="pair"),
    "a planted value, 1,000 cases": World(1_000, "value"),
    "a planted value, rings of 3": World(6_000, "value", ring=3),
    "nothing": World(),
    "nothing, 200 cases": World(200),
    "rings of 3": World(ring=3),
    "rings of 8": World(ring=8),
    "2% in rings of 10": World(ring=10, in_rings=0.02),
    "rings of 8 over a fourteenth of the window": World(ring=8, spread=140),
    "rings of 3 over the whole window": World(ring=3, spread=20_000),
    "rings of 8 over the whole window": World(ring=8, spread=20_000),
    "rings of 8 over the whole window, alike in half the fields": World(ring=8, spread=20_000, shared=0.5),
    "2% in rings of 10 over the whole window": World(ring=10, in_rings=0.02, spread=20_000),
}


def sample(world, random):
    """The harm of each case in the order of time, the fields, and the names of the planted ones."""
    size = world.cases
    is_ring = random.random(size) < world.in_rings / (world.in_rings + world.ring * (1 - world.in_rings))
    ring = np.repeat(np.arange(size), np.where(is_ring, random.geometric(1 / world.ring, size), 1))[:size]
    ring = ring[np.argsort(np.arange(size) + random.random(size) * world.spread)]

    def drawn(values):
        return values[ring] if random.random() < world.shared else values

    fields = {
        f"word{n}": drawn(np.char.add("v", random.integers(0, k, size).astype(str)))
        for n, k in enumerate(VALUES)
    }
    fields |= {f"number{n}": drawn(random.lognormal(3, 1, size).round(n % 3)) for n in range(6)}
    planted, inside = {}, np.zeros(size, bool)
    if world.planted == "value":
        planted = {"app": random.integers(0, 10, size)[ring]}
        inside = planted["app"] == 7
    elif world.planted == "range":
        planted = {"amount": random.random(size)[ring]}
        inside = planted["amount"] > 0.9
    elif world.planted == "pair":
        planted = {name: random.choice(list("abc"), size)[ring] for name in ("app", "shop")}
        inside = (planted["app"] == "a") & (planted["shop"] == "b")
    harm = random.random(size)[ring] < np.where(inside, 0.35, 0.1)
    return harm.astype(float), fields | planted, inside, set(planted)


def hit_rate(world, runs):
    """How often the planted slice comes first or, without one, how often there is any lead."""
    hits = 0
    for seed in range(runs):
        harm, fields, inside, planted = sample(world, np.random.default_rng(seed))
        columns = {name: pa.array(column) for name, column in fields.items()}
        first = next(Search(harm, np.ones(len(harm)), columns).leads(), None)
        if first and planted:
            hits += (
                first.where.keys() == planted
                and (first.holds & inside).sum() > 0.45 * (first.holds | inside).sum()
            )
        else:
            hits += first is not None
    return hits / runs


if __name__ == "__main__":
    for name, each in WORLDS.items():
        print(f"{hit_rate(each, int(sys.argv[1])):6.1%}  {name}", flush=True)
