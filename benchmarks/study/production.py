"""Kinds of production traffic, each with its right answer under default settings.

A case simulates one run. It returns whether the answer was right, and may add a figure such as a delay.
"""

from typing import NamedTuple

from benchmarks.study import production_feeds, production_findings, production_gate
from benchmarks.study.tables import days, share, table
from benchmarks.study.traffic import OTHERS, STUDY

CASES = {**production_findings.CASES, **production_feeds.CASES, **production_gate.CASES}


class Outcome(NamedTuple):
    right: list[bool]
    figures: list[float]

    def __str__(self):
        return share(self.right) + (f"; {days(self.figures)}" if self.figures else "")


def run(case, rng, settings):
    results = [case(rng, setting) for setting in settings]
    pairs = [result if isinstance(result, tuple) else (result, None) for result in results]
    return Outcome([bool(right) for right, _ in pairs], [figure for _, figure in pairs if figure is not None])


def part_of(cases):
    def part(rng, runs):
        rows = []
        for name, case in cases.items():
            here = run(case, rng, [STUDY] * (runs // 5))
            elsewhere = [run(case, rng, [setting] * (runs // 20)) for setting in OTHERS]
            rows.append([name, " ".join(case.__doc__.split()), here, *elsewhere])
        return table(["Traffic", "Right answer", "Runs that gave it", "Large", "Small"], rows)

    return part


PARTS = {
    "production_findings": part_of(production_findings.CASES),
    "production_feeds": part_of(production_feeds.CASES),
    "production_gate": part_of(production_gate.CASES),
}
