"""Production traffic: rings, weekends, versions in turn, and label feeds that are slow or broken."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.study.world import (
    SHARES,
    START,
    STRUCK,
    claims_monitor,
    ledger_of,
    observed,
    outcomes,
    shadow_outcomes,
    traffic,
)
from cohortwatch.aggregates.ledger import Intake
from cohortwatch.instants import DAY

YEAR = 365


class Setting(NamedTuple):
    volume: int = 2_000
    positive: float = 0.1
    miss: float = 0.1
    false_alarm: float = 0.05
    maturity: int = 30  # days

    def monitor(self, labels=None, **keys):
        return claims_monitor(labels, **{"maturity": f"{self.maturity}d", "bucket": "1d", **keys})

    def truth(self, rng, days, **changes):
        rates = {"miss": self.miss, "positive": self.positive, "false_alarm": self.false_alarm} | changes
        return outcomes(rng, traffic(rng, days, self.volume), **rates)

    def shadowed(self, rng, days, misses, alarms):
        return shadow_outcomes(rng, traffic(rng, days, self.volume), misses, alarms, self.positive)

    def struck(self, days, start, end=None, factor=2.0, region=STRUCK):
        """Miss rates by day and region, with an incident."""
        miss = np.full((days, len(SHARES)), self.miss)
        miss[start:end, region] *= factor
        return np.minimum(miss, 1.0)

    def matured(self, days):
        return START + (days + self.maturity) * DAY


STUDY = Setting()
OTHERS = (Setting(12_000, 0.03, 0.2, 0.01, 7), Setting(700, 0.3, 0.06, 0.1, 60))


def weekend(days, periods_a_day=1):
    """For each period, as a column. The first day is a Thursday."""
    return (np.arange(days * periods_a_day)[:, None] // periods_a_day + 3) % 7 >= 5


def ring_cases(rng, rings, size):
    """The cases in so many rings, whose sizes are geometric with this mean."""
    return rings + rng.negative_binomial(np.maximum(rings, 1), 1 / size) * (rings > 0)


def in_rings(rng, setting, days, size, miss=None, share=1.0):
    """All positives come in rings, or a `share` in rings of exactly that size. Each is missed whole."""
    miss = setting.miss if miss is None else miss
    truth = setting.truth(rng, days, miss=miss, positive=setting.positive * (1 - share))
    expected = setting.volume * SHARES * setting.positive * share / size
    for predicted, chance in ((0, miss), (1, 1 - miss)):
        rings = rng.poisson(np.broadcast_to(expected * chance, truth.shape[:2]))
        truth[:, :, predicted, 1] += ring_cases(rng, rings, size) if share == 1 else rings * size
    return truth


def spread_over(rng, truth, days):
    """Each ring's cases fall on its own day and those after."""
    spread = truth.copy()
    parts = rng.multinomial(truth[..., 1], np.full(days, 1 / days))
    spread[..., 1] = sum(np.roll(parts[..., later], later, axis=0) for later in range(days))
    return spread


def in_turn(counts, days_each=7, first=0):
    """By version, each with its own days. A new one takes over at noon."""
    versions = {}
    for number, start in enumerate(range(first, len(counts), days_each)):
        start, end = start if number else 0, start + days_each
        part = np.zeros_like(counts[: end + 1])
        part[start:end] = counts[start:end]
        if number:
            part[start] -= counts[start] // 2
        part[end:] = counts[end : end + 1] // 2
        versions[f"v{number + 1}"] = part
    return versions


@dataclass
class Chargebacks:
    """Only positives get a label, some days after their decision."""

    setting: Setting
    truth: np.ndarray
    coming: np.ndarray  # labels by day of decision, region, predicted class and age

    @classmethod
    def after(cls, rng, setting, truth, known_by):
        """`known_by` gives the share of labels that have come by some ages, for both classes or for each."""
        ages = np.arange(1, 3 * setting.maturity + 1)
        chances = np.diff(np.broadcast_to(known_by(ages), (2, len(ages))), prepend=0.0, append=1.0)
        return cls(setting, truth, rng.multinomial(truth[..., 1], chances)[..., :-1])

    @classmethod
    def in_time(cls, rng, setting, truth):
        return cls.after(rng, setting, truth, lambda ages: np.minimum(ages / setting.maturity, 1.0) ** 0.5)

    def lose(self, rng, since, share=1.0, predicted=slice(None), region=slice(None)):
        """A share of the labels that would come on or after a day."""
        days, *_, ages = self.coming.shape
        chance = np.zeros(self.coming.shape)
        chance[:, region, predicted] = share
        chance *= (np.arange(days)[:, None] + np.arange(ages) >= since)[:, None, None]
        self.coming = self.coming - rng.binomial(self.coming, chance)
        return self

    def ledger(self, day, strays=()):
        """At the end of a day, counted from 1. `strays` are the times of labels that join nothing."""
        maturity, truth = self.setting.maturity, self.truth[:day]
        arrival = np.arange(len(truth))[:, None] + np.arange(self.coming.shape[-1])
        come = self.coming[:day] * (arrival < day)[:, None, None]
        joined, late = (
            come[..., : 2 * maturity].sum(axis=-1),
            come[..., maturity : 2 * maturity].sum((0, 1, 3)),
        )

        def dated(least_age):
            by_day = np.bincount(arrival[:, least_age:].ravel(), come[..., least_age:].sum((1, 2)).ravel())
            return {START + int(number) * DAY: int(by_day[number]) for number in np.flatnonzero(by_day)}

        arrivals = dated(0)
        latest = max([*(start + DAY - 1 for start in arrivals), *strays], default=None)
        for stray in strays:
            arrivals[stray // DAY * DAY] = arrivals.get(stray // DAY * DAY, 0) + 1
        labels = int(come.sum()) + len(strays)
        return ledger_of(
            {"v1": observed(truth, np.stack([0 * joined, joined], axis=-1))},
            label_arrivals=arrivals,
            orphan_arrivals=dated(2 * maturity),
            latest_label=latest,
            late_cases=dict(enumerate(late.tolist())),
            intake=Intake(
                predictions=int(truth.sum()),
                labels=labels,
                late_labels=int(late.sum()),
                orphan_labels=labels - int(joined.sum()),
            ),
        )
