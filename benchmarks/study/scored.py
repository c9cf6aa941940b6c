"""A simulated fraud model with scores and slow chargebacks, as the ledger that its events would give.

A score's logit is normal, and is the true log odds of fraud unless a scenario says otherwise. Only frauds get
a label, after a delay whose median is 25 days in 90 of maturity.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from benchmarks.study.traffic import ring_cases
from benchmarks.study.world import REGIONS, SHARES, START
from cohortwatch.aggregates.ages import FRACTIONS, pattern_of
from cohortwatch.aggregates.ledger import SILENT, CaseCounts, FineCounts, Intake, Ledger
from cohortwatch.aggregates.score_bins import bins_of
from cohortwatch.instants import DAY
from cohortwatch.monitor.parse import parse_monitor

STEP = 1 / 6
LOGITS = np.arange(-13, 6, STEP) + STEP / 2  # the middle of each bin
MEAN, SPREAD, THRESHOLD = -5.1, 2.5, -2.5  # 5% are frauds, and a fifth of those score under the threshold
FLAGGED = LOGITS > THRESHOLD
_STAGES = len(FRACTIONS)


def exponential(age):
    """The share of labels that have come by an age, in medians."""
    return 1 - 0.5**age


def log_normal(age):
    """Few come early: 13% by an eighth of maturity, against 29%."""
    return ndtr(np.log(age) / 0.7)


def promptly(decided, age):
    """A label feed: the delay up to which labels have come, of decisions at a time and of an age, in days.

    It broadcasts to days, regions, predicted classes and ages.
    """
    return age


class Traffic(NamedTuple):
    """Each broadcasts to days by regions."""

    cases: np.ndarray
    risk: np.ndarray | float = 0.0  # added to the logit of the score and of the truth alike
    bug: np.ndarray | float = 0.0  # added to that of the score alone
    missed: np.ndarray | float = 1.0  # times the usual chance of fraud in an unflagged case
    caught: np.ndarray | float = 1.0  # and in a flagged one
    haste: np.ndarray | float = 1.0  # times as quick as usual, the labels of missed frauds
    ring: float = 1.0  # the mean number of frauds that come together
    delays: Callable = exponential
    feed: Callable = promptly


def fraud_monitor(maturity=90, labels=None, regions=REGIONS, **keys):
    return parse_monitor(
        {
            "name": "fraud",
            "maturity": f"{maturity}d",
            "bucket": "1d",
            "predictions": {
                "id": "id",
                "time": "at",
                "version": "version",
                "score": "score",
                "threshold": expit(THRESHOLD).item(),
            },
            "labels": {
                "id": "id",
                "time": "at",
                "label": "fraud",
                **({"default": "0"} if labels is None else labels),
            },
            "cohorts": {"region": {"values": regions}},
            **keys,
        }
    )


def steady(days, volume, shares=SHARES):
    return np.broadcast_to(volume * shares, (days, len(shares)))


def from_day(day, days, region, value, usual):
    values = np.full((days, len(SHARES)), float(usual))
    values[day:, region] = value
    return values


def chances(risk=0.0, bug=0.0):
    """Of each bin, and of fraud in it."""
    risk, bug = (np.asarray(each, float)[..., None] for each in np.broadcast_arrays(risk, bug))
    edges = np.append(-np.inf, np.append(LOGITS[1:] - STEP / 2, np.inf))
    return np.diff(ndtr((edges - MEAN - risk - bug) / SPREAD), axis=-1), expit(LOGITS - bug)


def miss_rate(risk=0.0):
    frauds = np.multiply(*chances(risk))
    return frauds[..., ~FLAGGED].sum(axis=-1) / frauds.sum(axis=-1)


@dataclass
class Run:
    maturity: int
    scores: np.ndarray  # by day, region, bin and label
    known_by: (
        np.ndarray
    )  # frauds by day, region, predicted class, and the first of `_ages` by which they are known

    @classmethod
    def of(cls, rng, traffic, maturity=90):
        share, fraud = chances(traffic.risk, traffic.bug)
        missed, caught = (np.asarray(each)[..., None] for each in (traffic.missed, traffic.caught))
        fraud = np.minimum(fraud * np.where(FLAGGED, caught, missed), 1)
        expected = traffic.cases[..., None] * share
        rings = rng.poisson(expected * fraud / traffic.ring)
        frauds = ring_cases(rng, rings, traffic.ring) if traffic.ring > 1 else rings
        by_class = np.stack([frauds[..., ~FLAGGED].sum(axis=-1), frauds[..., FLAGGED].sum(axis=-1)], axis=-1)
        haste = np.stack(np.broadcast_arrays(traffic.haste, 1.0), axis=-1)[..., None]
        delay = traffic.feed(np.arange(len(frauds))[:, None, None, None] + 0.5, _ages(maturity))
        arrived, ever = (traffic.delays(haste * 90 / 25 * d) for d in (np.clip(delay / maturity, 1e-9, 1), 1))
        known_by = rng.multinomial(by_class, np.diff(arrived / ever, axis=-1, prepend=0, append=1).clip(0))
        return cls(maturity, np.stack([rng.poisson(expected * (1 - fraud)), frauds], axis=-1), known_by)

    def ledger(self, day, release_every=None, negatives_labelled=False, rescaled=1.0):
        """At the end of a day, counted from 1. Every other release's scores are `rescaled` logits higher."""
        tables = self._tables(day, negatives_labelled)
        releases = np.arange(0, day, release_every or day)
        cases, scores, ages = (
            {
                f"v{n + 1}": _rows(table, first, first + (release_every or day))
                for n, first in enumerate(releases)
            }
            for table in tables
        )
        for number, table in enumerate(scores.values()):
            table.part[:] = bins_of(expit(LOGITS + number % 2 * rescaled))[table.part]
        intake = Intake(predictions=int(self.scores[:day].sum()), labels=int(self.known_by[:day].sum()))
        return Ledger(
            cases,
            scores=scores,
            ages=ages,
            first_decision=START,
            latest_label=START + day * DAY,
            intake=intake,
        )

    def _tables(self, day, negatives_labelled):
        """A day's cases are all decided at noon."""
        age, ages = (day - 0.5 - np.arange(day))[:, None, None, None], _ages(self.maturity)
        scores, mature = self.scores[:day], age >= self.maturity
        stages = np.searchsorted(ages, self.maturity / np.array(FRACTIONS), "right")
        known = np.add.reduceat(self.known_by[:day, ..., :-1] * (ages <= age), [0, *stages], axis=-1)
        cases = np.stack([scores[:, :, side].sum(axis=(2, 3)) for side in (~FLAGGED, FLAGGED)], axis=-1)
        rest, cleared = (cases - known.sum(axis=-1))[..., None], mature & negatives_labelled
        ages = np.concatenate([known, rest * cleared, rest * ~cleared], axis=-1)
        label = np.array([*[1] * (_STAGES + 1), 0, SILENT])
        pattern = pattern_of(
            [np.where(np.arange(len(label)) <= stage, 1, SILENT) for stage in range(_STAGES)]
        )
        by_label = np.stack([ages[..., label == each].sum(axis=-1) for each in (SILENT, 0, 1)], axis=-1)
        silent = scores[..., :1] * ~cleared + scores[..., 1:] * ~mature
        by_bin = np.concatenate([silent, scores[..., :1] * cleared, scores[..., 1:] * mature], axis=-1)
        return (
            _table(CaseCounts, by_label, lambda predicted, code: (predicted, code - 1)),
            _table(FineCounts, by_bin, lambda place, code: (1 * FLAGGED[place], code - 1, 1 * place)),
            _table(FineCounts, ages, lambda predicted, kind: (predicted, label[kind], 1 * pattern[kind])),
        )

    def rows(self, rng):
        """Day, region, score and label of every case."""
        day, region, place, label = (
            np.repeat(at, self.scores[self.scores > 0]) for at in np.nonzero(self.scores)
        )
        score = expit(LOGITS[place] + STEP * (rng.random(len(day)) - 0.5))
        return {"day": day, "region": region, "score": score, "flagged": 1 * FLAGGED[place], "label": label}


def _ages(maturity):
    """In days: those at which cases are counted or looked at, until a label is too late to matter."""
    return np.union1d(maturity / np.array(FRACTIONS), np.arange(2 * maturity) + 0.5)


def _table(shape, counts, columns):
    by_slot = np.concatenate([counts.sum(axis=1, keepdims=True), counts], axis=1)
    day, slot, *rest = cells = np.nonzero(by_slot)
    predicted, label, *part = columns(*rest)
    return shape(START + day * DAY, slot, predicted, label, by_slot[cells], *part)


def _rows(table, first, last):
    rows = slice(*np.searchsorted(table.bucket, START + DAY * np.array([first, last])))
    return type(table)(*(column[rows] for column in vars(table).values()))
