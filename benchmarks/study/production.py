"""Kinds of production traffic, each with its right answer under default settings.

A case simulates one run. It returns whether the answer was right, and may add a figure such as a delay.
"""

from typing import NamedTuple

from benchmarks.study import production_feeds, production_findings, production_gate
from benchmarks.study.tables import days, share, table
from benchmarks.study.traffic import OTHERS, STUDY

CASES = {**production_findings.CASES, **production_feeds.CASES, **production_gate.CASES}

BY_CHANCE = (
    "2% of positives",
    "Rings of mean",
    "Over budget o",
    "Attacks",
    "Weekends have",
    "`default`; healthy",
    "An equally good",
    "A shadow is better on",
    "A canary with half",
    "The same on a fifth",
    "A better shadow, with",
    "A better canary, with",
)


class Outcome(NamedTuple):
    right: list[bool]
    figures: list[float]

    def __str__(self):
        return share(self.right) + (f"; {days(self.figures)}" if self.figures else "")


def run(case, rng, settings):
    results = [case(rng, setting) for setting in settings]
    pairs = [result if isinstance(result, tuple) else (result, None) for result in results]
    return Outcome([bool(right) for right, _ in pairs], [figure for _, figure in pairs if figure is not None])


def part_of(cases, share_of_runs):
    def part(rng, runs):
        rows = []
        for name, case in cases.items():
            # An answer that should be wrong in under 5% of runs needs more of them.
            count = max(round(runs * (0.2 if name.startswith(BY_CHANCE) else share_of_runs)), 1)
            here = run(case, rng, [STUDY] * count)
            elsewhere = [run(case, rng, [setting] * max(count // 4, 1)) for setting in OTHERS]
            rows.append([name, " ".join(case.__doc__.split()), here, *elsewhere])
        return table(["Traffic", "Right answer", "Runs that gave it", "Large", "Small"], rows)

    return part


PARTS = {
    "production_findings": part_of(production_findings.CASES | production_findings.LIMITS, 0.04),
    "production_feeds": part_of(production_feeds.CASES, 0.02),
    "production_gate": part_of(production_gate.CASES, 0.04),
}
