"""History from files, for one shard.

The files are cut at a *boundary*. Cases after it travel as facts, and merge with the shard's as any repeat
does. Cases before it travel as counts. Those cannot be merged, so they take the place of the shard's own in
every bucket that both have. Either way, taking a load twice changes nothing.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cohortwatch.aggregates.histogram import Histogram
from cohortwatch.aggregates.ledger import SILENT, Ints
from cohortwatch.aggregates.rollup import rolled_up
from cohortwatch.aggregates.summary import Summary
from cohortwatch.aggregates.tables import ARRIVALS, Counts, Packing, pack_counts, period_of, unpack_counts
from cohortwatch.instants import DAY
from cohortwatch.join.order import Events, Flags, distinct, rows_among, union
from cohortwatch.join.past import Past, Period
from cohortwatch.join.state import JoinState
from cohortwatch.join.versions import MOST_VERSIONS
from cohortwatch.mapping.facts import VersionCodes
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.spec import Monitor
from cohortwatch.routing.batches import LoadPiece
from cohortwatch.schema import records
from cohortwatch.schema.layout import Encoding

# The end of the files stays open for this long beyond retention, to meet what the topics still hold of it.
OVERLAP = 14 * DAY


class Load(Struct, kw_only=True, omit_defaults=True):
    recounted: Period  # the decisions that the files speak for, up to the boundary
    closed: bytes  # the packed counts of the cases before the boundary
    closed_periods: list[Period]
    summary: Summary  # its tallies are those of the closed cases' events
    predictions: records.Columns
    labels: records.Columns
    attributes: records.Columns = {}
    encoding: Encoding
    thresholds: dict[str, float | None]
    allow_fewer: bool


class Shortfall(NamedTuple):
    version: str
    bucket: int
    what: str
    amount: int


class Loaded(NamedTuple):
    fresh: Events
    added_cases: int
    shortfalls: list[Shortfall]


def boundary_for(monitor: Monitor, state: JoinState, files_end: int) -> int:
    """After all that the shard has closed, and otherwise before all that it has open."""
    earliest_open = int(state.facts().predictions.time.min(initial=files_end))
    return max(state.past.closed_until + 1, min(files_end - monitor.retention_us - OVERLAP, earliest_open))


def make_load(
    monitor: Monitor,
    encoding: Encoding,
    pieces: Iterable[Events],
    versions: Mapping[int, str],
    decisions: Period,
    boundary: int,
    *,
    allow_fewer: bool,
) -> Load:
    """No id is in two `pieces`, and only one piece is joined at a time."""
    summary, closed, past, still_open = Summary(versions=dict(versions)), Counts(), Past(), []
    for events in pieces:
        predictions = replace(events.predictions, cell=encoding.lasting(events.predictions.cell))
        attributes = replace(events.attributes, cell=encoding.lasting(events.attributes.cell))
        state = JoinState(monitor, summary=Summary(versions=dict(versions)), past=Past(encodings=[encoding]))
        state.add(Events(predictions, events.labels, attributes), versions)
        state.close(boundary)
        still_open.append(state.facts())
        for side, kept in still_open[-1].sides:
            state.summary.tally(side, -len(kept))
        summary.absorb(state.summary)
        closed.absorb(state.closed)
        closed.settle()
        past.add_periods(monitor, state.past.closed_periods)
    facts = Events.concatenate([Events.none(monitor.task), *still_open])
    return Load(
        recounted=(decisions[0], min(decisions[1], boundary - 1)),
        closed=pack_counts(closed.rolled_up(monitor, summary.rolled_until), monitor),
        closed_periods=past.closed_periods,
        summary=summary,
        predictions=facts.predictions.packed(),
        labels=facts.labels.packed(),
        attributes=replace(facts.attributes, waiting_since=None).packed(),
        encoding=encoding,
        thresholds={name: monitor.predictions.deciding_threshold(name) for name in versions.values()},
        allow_fewer=allow_fewer,
    )


def in_pieces(packed: bytes, name: str, now: int) -> list[bytes]:
    """The records that carry a packed load to its shard. `name` is never used twice."""
    pieces = records.in_records(packed)
    return [records.pack(LoadPiece(name, now, index, len(pieces), data)) for index, data in enumerate(pieces)]


def apply_load(monitor: Monitor, state: JoinState, load: Load) -> Loaded:
    state.past.learn(load.encoding)
    state.roll_up(load.summary.rolled_until)
    before = _cases_by_bucket(monitor, state.counts, state.summary.rolled_until)
    codes = VersionCodes(state.summary.versions)
    predictions, labels, attributes = Events.unpacked(load, monitor.task)
    predictions = codes.adopt(predictions, load.summary.versions)
    state.list_versions(dict(list(codes.names.items())[:MOST_VERSIONS]))

    first, last = load.recounted
    own = distinct(state.facts().predictions)[0]
    own = own[(own.time >= first) & (own.time <= last)]
    state.remove(own[~rows_among(own, predictions)], union(labels.key))
    # The shard may have closed more since the load was made. What it has closed, it keeps.
    reopened = predictions.time <= last
    fresh = [
        _merge(state, Events(predictions[reopened], labels[:0]), codes, reopen=True),
        _merge(state, Events(predictions[~reopened], labels, attributes), codes, reopen=False),
    ]
    cut = _recount(monitor, state, load)

    after = _cases_by_bucket(monitor, state.counts, state.summary.rolled_until)
    shortfalls = [Shortfall(*key, amount) for key, amount in sorted((before - after).items())]
    if not load.allow_fewer:
        # The sender has refused these already, unless the shard has moved on since it looked.
        for version, bucket, what, amount in shortfalls:
            state.note_dropped(version, np.full(amount if what == "cases" else 0, bucket))
    added = sum(amount for (_, _, what), amount in (after - before).items() if what == "cases")
    return Loaded(Events.concatenate(fresh), added, [*shortfalls, *cut])


def _merge(state: JoinState, events: Events, codes: VersionCodes, *, reopen: bool) -> Events:
    """Events that the shard has already are not tallied again, as they would be from a topic."""
    known = state.known(events)
    events = Events.each(facts[~rows_among(facts, held)] for facts, held in zip(events, known, strict=True))
    return state.add(events, codes.names, reopen=reopen).fresh


def _recount(monitor: Monitor, state: JoinState, load: Load) -> list[Shortfall]:
    """Put the files' closed counts in. Returns the buckets in which that drops cases beyond the files."""
    first, last = load.recounted
    end, size = state.summary.rolled_until, monitor.bucket_us
    held = state.past.closed_periods
    shared = [(max(a, first), min(b, last)) for a, b in held if a <= last and b >= first and first <= last]
    # Each of these is the first and the last bucket of a stretch that both the shard and the files have.
    replaced = rolled_up(np.array(shared, np.int64).reshape(-1, 2) // size * size, end, size)

    def is_replaced(buckets: Ints, period: int = size) -> Flags:
        """A longer `period` is replaced whole, so that loading it again adds nothing."""
        begun = np.searchsorted(replaced[:, 0] // period * period, buckets, side="right")
        inside: Flags = begun > np.searchsorted(replaced[:, 1], buckets)
        return inside

    theirs, closed = unpack_counts(load.closed, monitor).rolled_up(monitor, end), Counts()
    for table, (keys, amounts) in state.closed:
        buckets = Packing.of(table, monitor).unpack(keys)[0]
        kept = ~is_replaced(buckets, period_of(table, monitor)) if table.layout else slice(None)
        closed.add(table, Histogram(keys[kept], amounts[kept]))
    for table, histogram in theirs:
        if table.layout or not shared:
            closed.add(table, histogram)
    if shared:
        _reconcile_tallies(monitor, state, closed, theirs)
        load.summary.tallies = {}
        for dropped in state.summary.dropped.values():
            for bucket in np.array(list(dropped))[is_replaced(np.array(list(dropped), np.int64))].tolist():
                del dropped[bucket]
    state.replace_closed(closed)
    state.summary.absorb(load.summary)
    state.past.add_periods(monitor, load.closed_periods)

    outside = np.array([time for period in held for time in period if not first <= time <= last], np.int64)
    buckets = rolled_up(outside // size * size, end, size)
    return [Shortfall("", bucket, "cases", 0) for bucket in set(buckets[is_replaced(buckets)].tolist())]


def _reconcile_tallies(monitor: Monitor, state: JoinState, closed: Counts, theirs: Counts) -> None:
    """Tallies have no buckets to be replaced in, so they only follow the change in cases and labels."""
    end = state.summary.rolled_until
    net = _cases_by_bucket(monitor, closed, end)
    net.subtract(_cases_by_bucket(monitor, state.closed, end))
    cases, labelled = (sum(n for key, n in net.items() if key[2] == what) for what in ("cases", "labels"))
    closed.tally("cases", cases)
    state.summary.tally("predictions", cases)
    state.summary.tally("labels", labelled)
    more = Counter(theirs.by_bucket(ARRIVALS, monitor)) - Counter(closed.by_bucket(ARRIVALS, monitor))
    buckets = np.array(sorted(more), np.int64)
    amounts = np.array([more[bucket] for bucket in buckets.tolist()], np.int64)
    closed.add(ARRIVALS, Histogram(Packing.of(ARRIVALS, monitor).pack(buckets), amounts))


def _cases_by_bucket(monitor: Monitor, counts: Counts, end: int) -> Counter[tuple[str, int, str]]:
    """By version and bucket, how many "cases" there are, and how many of them have "labels"."""
    found: Counter[tuple[str, int, str]] = Counter()
    for table, (keys, amounts) in counts:
        if table.kind == "cases":
            buckets, slots, _, label = Packing.of(table, monitor).unpack(keys)
            buckets = rolled_up(buckets, end, monitor.bucket_us)
            for what, rows in (
                ("cases", slots == EVERYONE),
                ("labels", (slots == EVERYONE) & (label != SILENT)),
            ):
                for bucket, amount in zip(buckets[rows].tolist(), amounts[rows].tolist(), strict=True):
                    found[table.versions[0], bucket, what] += amount
    return found
