"""What the labels so far will come to, at the pace that the cohort's earlier cases had at the same ages.

Lenders call this vintage analysis, and insurers the chain ladder. Each period is read as it stood at the last
age that it has reached. Each cell of the confusion matrix has its own pace, since outcomes differ in speed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ages import ages_of, label_at
from cohortwatch.aggregates.histogram import run_starts
from cohortwatch.aggregates.ledger import ARCHIVE, SILENT, Ints
from cohortwatch.confidence.excess import Sample
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.forecast.confusion import CLASSES, as_tally, cells_of, labels_of, rate_of, summed
from cohortwatch.forecast.label_feed import Triangle, Window
from cohortwatch.history.counts import periods_of
from cohortwatch.history.fine_counts import parts_of
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.readings import Readings, Source
from cohortwatch.history.tally import Tally
from cohortwatch.instants import DAY, WEEK
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.spec import Monitor

_ENOUGH = 20  # labels, to show a pace; and those at everyone's pace that are added to a cohort's own
_STEPS = 128  # of a pace, in a doubling: rounded so, one more label seldom changes it
_LATELY = 4 * WEEK  # a pace is that of so long a time, or of one maturity if that is longer
_LONG_ENOUGH = 3  # times an age, the history from which on that age is used
_FINELY = 6  # maturities, within which the label feed is followed more closely than by days
_SLIGHT = 1.3  # times the variance, which may be chance


@dataclass(frozen=True, eq=False)
class Development:
    """Of some sources that are divided by age. Arrays end in slot, predicted class and label."""

    ages: list[int]  # those in use
    reached: Ints  # for each, the end of the decisions that are so old
    links: Floats  # by age: the labels known by then, as a share of those known at the last age
    last_link: Floats  # and those, as a share of what there is to know. NaN where too few have shown it
    eventual: Floats  # the mature cases
    past: Floats  # by age, the days that have reached the last age, as they stood
    default: int | None
    last_mature: int
    now: int
    maturity: int

    def in_maturities(self, times: Ints) -> Floats:
        return (times - self.now) / self.maturity


@remembered
def development_of(monitor: Monitor, sources: Sequence[Source]) -> Development:
    frame, default = sources[0].history.frame, sources[0].history.labelling.default
    buckets = np.unique(np.concatenate([source.history.buckets for source in sources]))
    now, (first, *later) = frame.cutoff + monitor.maturity_us, ages_of(monitor)
    ages = [first, *(age for age in later if _LONG_ENOUGH * age <= now - buckets[0])]
    reached, last_mature = (
        now - np.array(ages),
        int(buckets[buckets < frame.cutoff].max(initial=ARCHIVE)) or FOREVER,
    )

    days = buckets[run_starts(buckets // DAY)] if buckets[-1] - buckets[0] >= WEEK else buckets
    edges = np.append(days, frame.ends(buckets[-1:]))
    stood = np.stack([_as_they_stood(sources, stage, edges, last_mature) for stage in range(len(ages))])

    def lately(stage: int, until: int) -> Floats:
        chosen = (edges[1:] <= until) & (edges[1:] > until - max(monitor.maturity_us, _LATELY))
        return np.asarray(np.nansum(stood[stage][:, chosen, :, 1:], axis=1))

    links = np.ones((len(ages), *lately(0, now).shape))
    for stage in reversed(range(len(ages) - 1)):
        until = int(reached[stage + 1])
        links[stage] = links[stage + 1] * _share(lately(stage, until), lately(stage + 1, until))

    mature = [_mature_counts(source.mature, len(ages) - 1) for source in sources]
    known, labelled, cases = np.sum(mature, axis=0)
    # The labelled cases of a predicted class stand for all of them.
    eventual = cases * ratio(labelled, labelled.sum(axis=-1, keepdims=True), np.nan)
    past = stood[:, :, edges[1:] <= reached[-1]]
    last_link, maturity = _share(known, eventual), monitor.maturity_us
    return Development(ages, reached, links, last_link, eventual, past, default, last_mature, now, maturity)


@dataclass(frozen=True, eq=False)
class Projection:
    """Of one metric."""

    metric: Metric
    development: Development

    @cached_property
    def to_maturity(self) -> bool:
        """If not, its rates are those at the last age in use, and can only be held against one another."""
        return not np.isnan(self.development.last_link[EVERYONE, self._awaited]).any()

    def stages(self, ends: Ints) -> Ints:
        """Of the last age that periods with these ends have reached."""
        return np.asarray(np.maximum((ends[:, None] <= self.development.reached).sum(axis=1) - 1, 0))

    def tallies(self, sources: Sequence[Source], edges: Ints) -> Readings[Tally]:
        """As observed, and as projected: then in as many mature cases as would tell as much."""
        stages, counts = self.stages(edges[1:]), self._at_their_ages(sources, edges)
        known = as_tally(rate_of(self.metric, self._with_default(counts[..., 1:], counts.sum(axis=-1))))
        silent, cases = np.nansum(counts[..., 0], axis=-1), np.nansum(counts, axis=(-2, -1))
        fair = as_tally(self._projected(counts, stages).scaled(self._steadiness[:, stages]))
        return Readings(replace(known, missing=silent, cases=cases), fair, fair)

    def allowing_for_the_feed(self, sources: Sequence[Source], edges: Ints, start: int, slot: int) -> Floats:
        """The rate of the periods from `start` on, under each account of how the label feed has run."""
        development, stages, known = self.development, self.stages(edges[1:]), self._known[slot]
        then, now = (
            self._at_their_ages(sources, edges)[slot],
            _as_they_stood(sources, None, edges, development.last_mature)[slot],
        )
        usable = ~np.isnan(then[..., 1:][:, self._awaited]).any(axis=-1)
        weight = (self._worth * self._steadiness)[slot, stages] * usable
        inside = np.arange(len(stages)) >= start

        def total(by_period: Floats, periods: NDArray[np.bool_] = inside) -> Floats:
            return np.tensordot(weight * periods, np.nan_to_num(by_period), 1)

        projected, cases = then[..., 1:] / known[stages], then.sum(axis=-1)
        # Labels that were held up and have come since: a cell holds at least what all its labels imply.
        at_next_age = np.append(
            known[1:], np.full_like(known[:1], 1.0 if self.to_maturity else np.nan), axis=0
        )
        caught_up = np.maximum(total(projected), total(now[..., 1:] / at_next_age[stages]))

        usual = total(projected, ~inside) * ratio(total(cases), total(cases, ~inside))[:, None]
        levels = _levels(_triangle(development, sources, slot), development.in_maturities(edges[[start, -1]]))
        labelled = np.stack([caught_up, *(usual * level for level in levels)])
        return rate_of(self.metric, self._with_default(labelled, total(cases))).mean

    def _at_their_ages(self, sources: Sequence[Source], edges: Ints) -> Floats:
        stages, parts = self.stages(edges[1:]), []
        for periods in np.split(np.arange(len(stages)), run_starts(stages)[1:]):
            stage, own_edges = int(stages[periods[0]]), edges[periods[0] : periods[-1] + 2]
            parts.append(_as_they_stood(sources, stage, own_edges, self.development.last_mature))
        return np.concatenate(parts, axis=1)

    def _projected(self, counts: Floats, stages: Ints) -> Sample:
        # Short of maturity, silence is mostly labels on their way.
        cases = counts.sum(axis=-1) * (1.0 if self.to_maturity else np.nan)
        confusion = self._with_default(counts[..., 1:] / self._known[:, stages], cases)
        return rate_of(self.metric, confusion).scaled(self._worth[:, stages])

    def _with_default(self, labelled: Floats, cases: Floats) -> Floats:
        if (default := self.development.default) is None:
            return labelled
        # Just after a batch, labels may be projected to more than there are cases.
        labelled = np.where(labelled > cases[..., None], cases[..., None], labelled)
        return np.where(default == CLASSES, (cases - labelled[..., 1 - default])[..., None], labelled)

    @cached_property
    def _awaited(self) -> NDArray[np.bool_]:
        """The cells whose labels move the metric."""
        needed, default = cells_of(self.metric).size > 0, self.development.default
        if default is None:
            return needed
        return np.asarray(needed.any(axis=1, keepdims=True) & (default != CLASSES))

    @cached_property
    def _known(self) -> Floats:
        """By slot, age and cell: the share that has its label."""
        known = self.development.links * (self.development.last_link if self.to_maturity else 1.0)
        return np.asarray(2 ** (np.round(_STEPS * np.log2(known)) / _STEPS)).swapaxes(0, 1)

    @cached_property
    def _worth(self) -> Floats:
        """By slot and age, what a projected case counts for: no more than the slowest cell's share."""
        known, default = np.minimum(self._known[..., self._awaited], 1.0), self.development.default
        worth = known.min(axis=-1)
        if default is not None and self.to_maturity:
            # A label also takes a case out of the default's cell, which adds variance.
            cells, usual = cells_of(self.metric), np.nan_to_num(self.development.eventual[EVERYONE]) + 0.5
            pull = cells.total - Sample(*((each * usual).sum() for each in cells)).mean * cells.size
            added = (1 / known - 1) @ (usual * (pull - pull[:, [default]]) ** 2)[self._awaited]
            worth = np.minimum(worth, (1 / (1 + added / (usual * pull**2).sum())).round(3))
        return np.asarray(np.nan_to_num(worth))

    @cached_property
    def _steadiness(self) -> Floats:
        """By slot and age, up to 1. Young cases count less where labels come in batches."""
        past = self.development.past
        rates = (self._projected(each, np.full(past.shape[2], stage)) for stage, each in enumerate(past))
        spread = np.stack([_overdispersion(each) for each in rates], axis=1)
        excess = spread / np.maximum(spread[:, -1:], 1.0)
        return np.where(excess > _SLIGHT, 1 / excess, 1.0).round(3)


@remembered
def _levels(triangle: Triangle, window: Floats) -> list[Floats]:
    return Window(triangle, *window).levels()


def _triangle(development: Development, sources: Sequence[Source], slot: int) -> Triangle:
    maturity, frame = development.maturity, sources[0].history.frame
    buckets = np.unique(np.concatenate([source.history.buckets for source in sources]))
    step = np.where(buckets < development.now - _FINELY * maturity, DAY, min(development.ages[0], DAY))
    edges = np.append(buckets[run_starts(buckets // step * step)], frame.ends(buckets[-1:]))
    stages = (*range(len(development.ages)), None)
    stood = np.stack(
        [_as_they_stood(sources, s, edges, development.last_mature)[slot] for s in stages], axis=-1
    )
    stood = np.moveaxis(np.nan_to_num(stood), 0, 2)
    return Triangle(
        development.in_maturities(edges),
        np.array([0, *development.ages, maturity]) / maturity,
        np.diff(stood[:, 1:], axis=-1, prepend=0),
        stood[..., -1].sum(axis=1),
    )


def _overdispersion(rates: Sample) -> Floats:
    """Pearson's, by slot. Few cases leave it near 1."""
    mean = Sample(*(each.sum(axis=1, keepdims=True) for each in rates)).mean.clip(0, 1)
    squares, expected = (rates.total - mean * rates.size) ** 2, mean * (1 - mean) * rates.size.clip(0)
    observed, chance = ((each / (expected + 1)).sum(axis=1) for each in (squares, expected))
    return np.asarray((observed + 1) / (chance + 1))


def _share(part: Floats, whole: Floats) -> Floats:
    usual = np.where(part[EVERYONE] >= _ENOUGH, ratio(part[EVERYONE], whole[EVERYONE], np.nan), np.nan)
    return np.where(np.isnan(whole), usual, (part + _ENOUGH * usual) / (whole + _ENOUGH))


@remembered
def _mature_counts(source: Source, stage: int) -> list[Floats]:
    """By slot, predicted class and label: those known at the age, those known now, and all of the class."""
    history, table = source.history, source.history.cases
    count, cell = table.count * _usable(source, table.bucket), 2 * (2 * table.slot + table.predicted)
    known, labelled = (
        summed(cell + np.maximum(label, 0), count * (label >= 0), (history.slots, 2, 2))
        for label in (label_at(parts_of(history), stage), labels_of(history))
    )
    return [known, labelled, summed(cell // 2, count, (history.slots, 2, 1)).repeat(2, axis=-1)]


@remembered
def _as_they_stood(sources: Sequence[Source], stage: int | None, edges: Ints, last_mature: int) -> Floats:
    """By slot, period, predicted class and label, with none first. NaN where the class's labels lapsed.

    Without a `stage`, as they stand now.
    """
    counts = np.zeros((sources[0].history.slots, len(edges) - 1, 2, 3))
    for source in (each.between(int(edges[0]), int(edges[-1])) for each in sources):
        table = source.history.cases
        stood = (
            np.maximum(table.label, SILENT) if stage is None else label_at(parts_of(source.history), stage)
        )
        label = stood - SILENT
        cells = np.ravel_multi_index(
            (table.slot, periods_of(table.bucket, edges)[1], table.predicted, label), counts.shape
        )
        # A lapse that reaches the end of the frame is taken to go on.
        usable = _usable(source, np.minimum(table.bucket, last_mature))
        counts += summed(cells, np.where(usable, table.count, np.nan), counts.shape)
    return np.where(np.isnan(counts).any(axis=-1, keepdims=True), np.nan, counts)


def _usable(source: Source, bucket: Ints) -> NDArray[np.bool_] | bool:
    if source.trust is None:
        return True
    table, silent = source.history.cases, np.full_like(bucket, SILENT)
    allowances = source.trust.allowances(bucket, table.slot, table.predicted, silent, one_class=True)
    # A weight under 1 means that the cohort holds another whose labels have lapsed.
    return np.asarray(~allowances.unobserved & (allowances.weight == 1))
