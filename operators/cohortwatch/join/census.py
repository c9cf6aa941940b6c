"""Counting whole files, with the same join state that a worker's shard keeps."""

from collections.abc import Iterable, Iterator

import numpy as np

from cohortwatch import limits
from cohortwatch.aggregates.ledger import Ledger
from cohortwatch.aggregates.ledgers import Ledgers
from cohortwatch.errors import BadInput
from cohortwatch.join.order import Events
from cohortwatch.join.state import JoinState
from cohortwatch.join.versions import MOST_VERSIONS
from cohortwatch.mapping.facts import F, Labels, Predictions, VersionCodes
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.spec import Monitor

_END_OF_TIME = np.iinfo(np.int64).max


def take_census(
    monitor: Monitor,
    predictions: Iterable[Mapped[Predictions]],
    labels: Iterable[Mapped[Labels]],
    as_of: int | None,
) -> Ledger:
    """The counts of all events up to and including `as_of`."""
    census = _Census(monitor, predictions, labels)
    until = _END_OF_TIME if as_of is None else as_of
    return census.add(Events(*(facts[facts.time <= until] for facts in census.events)))  # type: ignore[arg-type]


def replay(
    monitor: Monitor,
    predictions: Iterable[Mapped[Predictions]],
    labels: Iterable[Mapped[Labels]],
    instants: Iterable[int],
) -> Iterator[Ledger]:
    """The census as of each ascending instant. Every event is added once."""
    census = _Census(monitor, predictions, labels)
    decisions, outcomes = census.events
    census.events = Events(decisions[np.argsort(decisions.time)], outcomes[np.argsort(outcomes.time)])
    decisions, outcomes = census.events
    p = q = 0
    for instant in instants:
        p_end, q_end = (int(np.searchsorted(facts.time, instant, side="right")) for facts in census.events)
        yield census.add(Events(decisions[p:p_end], outcomes[q:q_end]))
        p, q = p_end, q_end


class _Census:
    def __init__(
        self, monitor: Monitor, predictions: Iterable[Mapped[Predictions]], labels: Iterable[Mapped[Labels]]
    ) -> None:
        self._state = JoinState(monitor, live_versions=MOST_VERSIONS)
        self._ledgers = Ledgers(monitor)
        self._versions = VersionCodes()
        empty = Events.none(monitor.task)
        self.events = Events(self._gather(empty.predictions, predictions), self._gather(empty.labels, labels))
        self._state.summary.tally("after_as_of", self.events.size)

    def add(self, events: Events) -> Ledger:
        state = self._state
        state.add(events, self._versions.names)
        state.take_changes()
        state.summary.tally("after_as_of", -events.size)
        if state.summary.tallies.get("crowded"):
            raise BadInput(
                f"one id has more than {limits.EVENTS_PER_ID:,} different predictions or labels; "
                "`id` must name a field that identifies one case"
            )
        return self._ledgers.of(state.counts, state.summary)

    def _gather(self, empty: F, batches: Iterable[Mapped[F]]) -> F:
        facts = [empty]
        for batch in batches:
            named = isinstance(batch.facts, Predictions)
            facts.append(self._versions.adopt(batch.facts, batch.versions) if named else batch.facts)  # type: ignore[arg-type]
            self._state.summary.tally("rejected", len(batch.refusals))
            self._state.summary.tally("filtered", len(batch.filtered))
            self._state.summary.tally("empty_labels", len(batch.empty))
            if len(self._versions.names) > MOST_VERSIONS:
                raise BadInput(
                    f"more than {MOST_VERSIONS:,} model versions; "
                    "`predictions.version` must name a field that many cases share"
                )
        return empty.concatenate(facts)
