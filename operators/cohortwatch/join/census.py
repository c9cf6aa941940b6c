"""Counting whole files, with the same join state that a worker's shard keeps."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from cohortwatch import limits
from cohortwatch.aggregates.declarations import Cases
from cohortwatch.aggregates.ledger import Ledger
from cohortwatch.aggregates.ledgers import Ledgers
from cohortwatch.errors import BadInput
from cohortwatch.join.order import Events
from cohortwatch.join.state import JoinState
from cohortwatch.join.versions import MOST_VERSIONS
from cohortwatch.mapping.facts import Attributes, F, Labels, Predictions, VersionCodes
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor

_END_OF_TIME = np.iinfo(np.int64).max


def take_census(
    monitor: Monitor,
    predictions: Iterable[Mapped[Predictions]],
    labels: Iterable[Mapped[Labels]],
    as_of: int | None,
    attributes: Iterable[Mapped[Attributes]] = (),
) -> Ledger:
    """The counts of all events up to and including `as_of`."""
    return _Census(monitor, predictions, labels, attributes).add_until(as_of)


def census_with_cases(
    monitor: Monitor, sides: Mapping[Side, Iterable[Mapped[Any]]], as_of: int | None
) -> tuple[Ledger, Cases, VersionCodes]:
    """The same counts, and the cases that they are of."""
    census = _Census(monitor, sides["predictions"], sides["labels"], sides.get("attributes", ()))
    return census.add_until(as_of), *census.state.cases()


def replay(
    monitor: Monitor,
    predictions: Iterable[Mapped[Predictions]],
    labels: Iterable[Mapped[Labels]],
    instants: Iterable[int],
    attributes: Iterable[Mapped[Attributes]] = (),
) -> Iterator[Ledger]:
    """The census as of each ascending instant. Every event is added once."""
    census = _Census(monitor, predictions, labels, attributes)
    census.events = later = Events.each(facts[np.argsort(facts.time)] for facts in census.events)
    for instant in instants:
        cuts = [(facts, int(np.searchsorted(facts.time, instant, side="right"))) for facts in later]
        yield census.add(Events.each(facts[:cut] for facts, cut in cuts))
        later = Events.each(facts[cut:] for facts, cut in cuts)


class _Census:
    def __init__(self, monitor: Monitor, *sides: Iterable[Mapped[Any]]) -> None:
        self.state = JoinState(monitor, live_versions=MOST_VERSIONS)
        self._ledgers = Ledgers(monitor)
        self._versions = VersionCodes()
        self.events = Events.each(map(self._gather, Events.none(monitor.task), sides))
        self.state.summary.tally("after_as_of", self.events.size)

    def add_until(self, as_of: int | None) -> Ledger:
        until = _END_OF_TIME if as_of is None else as_of
        return self.add(Events.each(facts[facts.time <= until] for facts in self.events))

    def add(self, events: Events) -> Ledger:
        state = self.state
        state.add(events, self._versions.names)
        state.take_changes()
        state.summary.tally("after_as_of", -events.size)
        if state.summary.tallies.get("crowded"):
            raise BadInput(
                f"one id has more than {limits.EVENTS_PER_ID:,} different events in one input; "
                "`id` must name a field that identifies one case"
            )
        return self._ledgers.of(state.counts, state.summary)

    def _gather(self, empty: F, batches: Iterable[Mapped[F]]) -> F:
        facts = [empty]
        for batch in batches:
            named = isinstance(batch.facts, Predictions)
            facts.append(self._versions.adopt(batch.facts, batch.versions) if named else batch.facts)  # type: ignore[arg-type]
            self.state.summary.tally("rejected", len(batch.refusals))
            self.state.summary.tally("filtered", len(batch.filtered))
            self.state.summary.tally("empty_labels", len(batch.empty))
            if len(self._versions.names) > MOST_VERSIONS:
                raise BadInput(
                    f"more than {MOST_VERSIONS:,} model versions; "
                    "`predictions.version` must name a field that many cases share"
                )
        return empty.concatenate(facts)
