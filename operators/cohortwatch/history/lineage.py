"""Which version was served when, as far as the counts show.

Where several versions score the same ids, the oldest is taken to be served and the others to shadow it,
unless the labels show that another one's flags were blocked, or `served` says otherwise.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import ARCHIVE, CaseCounts, Ints, PairCounts
from cohortwatch.confidence.excess import Sample
from cohortwatch.history.counts import NO_PAIRS, History, between, cases_by_period, stacked, taken, unpaired
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.regimes import CLEARLY, unlikeness
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.words import natural_order

_TRICKLE = 0.02  # of the other's share of labels
_MUCH_SMALLER = 0.8  # of the cases of the largest version that began in the same bucket
_CLEAR_MAJORITY = 0.6  # of a bucket's pairs; where two versions each serve about half, age decides


class Shadowing(NamedTuple):
    served: str
    spans: Ints  # starts and ends in turn
    pairs: PairCounts  # with the shadow first
    handover: int | None = None  # the bucket in whose course it took over


class Version(NamedTuple):
    name: str
    history: History
    shadowing: tuple[Shadowing, ...]
    served: History  # the cases that were acted on

    @property
    def is_shadow(self) -> bool:
        """In its latest bucket."""
        return self.served.end < self.history.end or not len(self.served.buckets)


def within(spans: Ints, bucket: Ints) -> NDArray[np.bool_]:
    return np.asarray(np.searchsorted(spans, bucket, "right") % 2 == 1)


class _Partner(NamedTuple):
    name: str
    buckets: Ints
    pairs: PairCounts
    presumed: bool  # to be the served one of the two
    unserved: PairCounts  # the pairs in which the other fails `served`, and those in which this one does
    its_unserved: PairCounts


def lineage_of(
    histories: Mapping[str, History],
    pairs: Mapping[tuple[str, str], PairCounts],
    unserved: Mapping[tuple[str, str], PairCounts],
    challengers: set[str],
) -> list[Version]:
    """Oldest first. `challengers` are those that the monitor file names as such.

    `unserved` has the pairs whose first prediction fails `served`.
    """
    names = _oldest_first(histories, challengers)
    partners: dict[str, list[_Partner]] = {name: [] for name in names}
    age = {name: place for place, name in enumerate(names)}
    for name, other in sorted(
        (pair for pair in pairs if {*pair} <= age.keys()), key=lambda pair: age[pair[1]]
    ):
        blocker = _blocker(pairs[name, other]) if histories[name].labelling.default == 0 else None
        presumed = blocker == "second" or (blocker is None and age[other] < age[name])
        if presumed or (name, other) in unserved:
            marked = (unserved.get(pair, NO_PAIRS) for pair in ((name, other), (other, name)))
            partners[name].append(
                _Partner(other, histories[other].buckets, pairs[name, other], presumed, *marked)
            )
    return [_version(name, histories[name], partners[name]) for name in names]


@remembered
def _blocker(pairs: PairCounts) -> Literal["first", "second"] | None:
    """Where only one of two versions flags a case, labels come unless that one was acted on."""
    rows = taken(pairs, pairs.slot == EVERYONE)
    first, second = rows.predicted != 0, rows.other_predicted != 0
    only_first, only_second, both = (
        Sample(rows.count[flagged & (rows.label >= 0)].sum(), rows.count[flagged].sum())
        for flagged in (first & ~second, second & ~first, first & second)
    )
    less, more = sorted((only_first.mean, only_second.mean))
    if max(less, both.mean) > _TRICKLE * more or unlikeness(only_first, only_second) < CLEARLY:
        return None
    return "first" if only_first.mean < only_second.mean else "second"


def ran_side_by_side(first: History, second: History) -> bool:
    """Not if one only took over from the other, in the course of a bucket."""
    earlier, later = sorted((first.buckets, second.buckets), key=lambda buckets: (buckets[0], buckets[-1]))
    took_over = earlier[0] < earlier[-1] == later[0]
    return bool(later[0] <= earlier[-1] and not took_over)


def accompanied(versions: Sequence[Version]) -> set[str]:
    """The versions that ran beside another, so that the served cases taken together could hide them."""
    names = {version.name for version in versions if version.shadowing}
    served = (version for version in versions if version.served.buckets[-1:].any())
    running: list[Version] = []
    for version in sorted(served, key=lambda each: each.served.buckets[0]):
        running = [other for other in running if other.served.end > version.served.buckets[0]]
        beside = [other.name for other in running if ran_side_by_side(other.served, version.served)]
        names.update([version.name, *beside] if beside else [])
        running.append(version)
    return names


def served_before(version: Version, older: Sequence[Version]) -> Version | None:
    """The one that it shadowed most, or else that served most cases when it appeared or just before."""
    shadowed = {each.served: each.pairs.count.sum() for each in version.shadowing}
    if ahead := [other for other in older if other.name in shadowed]:
        return max(ahead, key=lambda other: shadowed[other.name])
    first = int(version.history.buckets[0])
    begun = [other for other in older if len(other.served.buckets) and other.served.buckets[0] <= first]
    last_end = min(max((other.served.end for other in begun), default=first), first + 1)

    def standing(other: Version) -> tuple[int, float]:
        latest = int(other.served.buckets[other.served.buckets <= first][-1])
        return latest, _size(other.served, latest)

    return max((other for other in begun if other.served.end >= last_end), key=standing, default=None)


def _oldest_first(histories: Mapping[str, History], challengers: set[str]) -> list[str]:
    """The counts do not order versions that began in one bucket, so other signs do."""
    begun: dict[int, list[str]] = {}
    for name, history in histories.items():
        begun.setdefault(int(history.buckets[0]), []).append(name)
    ordered = []
    for first, names in sorted(begun.items()):
        if len(names) > 1:
            sizes = {name: _size(histories[name], first) for name in names}
            largest = max(sizes.values())
            names.sort(
                key=lambda name: (
                    name in challengers,
                    not _blocks_its_flags(histories[name].cases),
                    first != ARCHIVE and sizes[name] < _MUCH_SMALLER * largest,
                    natural_order(name),
                )
            )
        ordered += names
    return ordered


def _size(history: History, bucket: int) -> float:
    end = int(history.frame.ends(np.array([bucket]))[0]) if bucket != ARCHIVE else bucket + 1
    return float(cases_by_period(history.cases, np.array([bucket, end]))[0])


@remembered
def _blocks_its_flags(cases: CaseCounts) -> bool:
    """Flags that never get a label were acted on."""
    flagged = cases.label[cases.predicted == 1]
    return bool(len(flagged) and (flagged < 0).all())


@remembered
def _version(name: str, history: History, partners: Sequence[_Partner]) -> Version:
    """In each bucket it shadows the first of its partners that scored most of its ids."""
    if not partners:
        return Version(name, history, (), history)
    edges = np.append(history.buckets, FOREVER)
    cases, served = cases_by_period(history.cases, edges), np.ones(len(history.buckets), bool)
    shadowing = []
    for partner in partners:
        paired, running = cases_by_period(partner.pairs, edges), partner.buckets
        own, its = (cases_by_period(each, edges) for each in (partner.unserved, partner.its_unserved))
        marked = np.maximum(own, its) > _CLEAR_MAJORITY * (own + its)
        yields = served & np.where(marked, own > its, partner.presumed)
        shadows = yields & (2 * paired > cases)
        # A shadow may lag past its partner's end, but a successor that scores old ids never ran beside it.
        shadows &= np.logical_or.accumulate(shadows & np.isin(history.buckets, running))
        # It takes over in the course of its partner's last bucket. A measure's counts cannot be divided so.
        handover = yields & (history.buckets == running[-1]) & (paired > 0) & (paired < cases)
        handover[-1] = False
        took_over = handover.any() and not history.values and not shadows[handover.argmax() + 1]
        shadows |= handover & took_over
        if shadows.any():
            bucket = int(running[-1]) if took_over else None
            shadowing.append(Shadowing(partner.name, _spans(edges, shadows), partner.pairs, bucket))
            served &= ~shadows
    return Version(name, history, tuple(shadowing), served_part(history, shadowing))


@remembered
def served_part(history: History, shadowing: Sequence[Shadowing]) -> History:
    if not shadowing:
        return history
    whole = history.where(lambda bucket: ~np.any([within(each.spans, bucket) for each in shadowing], axis=0))
    taken_over = []
    for each in shadowing:
        if each.handover is not None:
            end = each.spans[np.searchsorted(each.spans, each.handover, "right")]
            taken_over.append(
                unpaired(between(history.cases, each.handover, end), between(each.pairs, each.handover, end))
            )
    return whole.with_tables(stacked([*taken_over, whole.cases]), whole.values)


def _spans(edges: Ints, chosen: NDArray[np.bool_]) -> Ints:
    return edges[np.flatnonzero(np.diff(chosen, prepend=False, append=False))]
