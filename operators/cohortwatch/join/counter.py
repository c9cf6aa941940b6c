"""From joined cases to counts."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.declarations import AGGREGATES, Cases, counted
from cohortwatch.aggregates.histogram import occurrences, sum_by_key
from cohortwatch.aggregates.tables import ARRIVALS, ORPHANS, Counts, Packing, TableKey, layout_for
from cohortwatch.join.attributes import Placement
from cohortwatch.join.observation import as_observed
from cohortwatch.join.order import Events, follows_same
from cohortwatch.join.pairing import Pairing, pair_codes
from cohortwatch.join.past import Past
from cohortwatch.join.rules import join
from cohortwatch.mapping.facts import INELIGIBLE, Predictions, Rows, VersionCodes
from cohortwatch.mapping.outcomes import off_threshold
from cohortwatch.monitor.inputs import instant_of
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema.layout import Encoding, Layout, encoding_numbers
from cohortwatch.schema.records import Unreadable

# Facts joined at once: small enough for the processor's cache, large enough to hide numpy's overhead.
_PIECE = 60_000


class CaseCounter:
    def __init__(self, monitor: Monitor, past: Past) -> None:
        self._monitor = monitor
        self._past = past
        self._placement = Placement(monitor, past)
        self._layouts: dict[int, Layout] = {}  # by the first cell of an encoding

    def count(self, events: Events, listed: Mapping[int, str]) -> Counts:
        """The counts of all the facts of some ids. Cases of a version that is not `listed` are rejected."""
        counts = Counts()
        if not events.size:
            return counts
        codes = VersionCodes(listed)
        pairing = Pairing(self._monitor, codes)
        for cases in self._cases_of(events.in_pieces(_PIECE), listed, codes, counts):
            self._count_versions(counts, cases, codes)
            self._count_pairs(counts, cases, codes, pairing)
        return counts

    def cases(self, events: Events, listed: Mapping[int, str]) -> tuple[Cases, VersionCodes]:
        """Those that `count` would count, by id."""
        codes = VersionCodes(listed)
        return next(self._cases_of([events], listed, codes, Counts())), codes

    def _cases_of(
        self, pieces: Iterable[Events], listed: Mapping[int, str], codes: VersionCodes, counts: Counts
    ) -> Iterator[Cases]:
        """The eligible cases of each piece. What else there is to count of it goes into `counts`."""
        listed_codes, classes = np.fromiter(listed, np.uint32), self._monitor.class_count
        for piece in pieces:
            cases, tallies, orphans = join(self._monitor, piece, self._past)
            if max(cases.label.max(initial=0), cases.predictions.predicted.max(initial=0)) >= classes:
                raise Unreadable("another worker's monitor file has more `classes`; restart with that file")
            known = np.isin(cases.predictions.version, listed_codes, kind="sort")
            eligible = cases.predictions.cell != INELIGIBLE
            unlisted = len(known) - np.count_nonzero(known)
            for name, amount in tallies.items():
                counts.tally(name, amount)
            counts.tally("cases", len(known))
            counts.tally("unlisted", unlisted)
            counts.tally("ineligible", np.count_nonzero(known & ~eligible))
            if len(piece.labels):
                counts.add(ARRIVALS, occurrences(Packing.of(ARRIVALS, self._monitor).pack(piece.labels.time)))
            if len(orphans) and self._monitor.default_label is not None:
                counts.add(ORPHANS, occurrences(Packing.of(ORPHANS, self._monitor).pack(orphans)))
            if unlisted or not eligible.all():
                cases = cases[np.flatnonzero(known & eligible)]
            placed, conflicts = self._placement.place(cases.predictions, piece.attributes)
            counts.tally("conflicts", conflicts)
            decided = replace(cases, predictions=self._by_their_thresholds(placed, codes))
            yield as_observed(self._monitor, decided, codes)

    def _by_their_thresholds(self, facts: Predictions, codes: VersionCodes) -> Predictions:
        """From the time of a threshold change, a case is decided anew and belongs to a version of its own."""
        source = self._monitor.predictions
        if not source.threshold_changes:
            return facts
        version, predicted = facts.version.copy(), facts.predicted.copy()
        for change in source.threshold_changes:
            changed = facts.time >= instant_of(change.since)
            if change.version is not None:
                changed &= facts.version == codes.of(change.version)
            for code in np.unique(facts.version[changed]).tolist():
                version[changed & (facts.version == code)] = codes.of(change.name_of(codes.names[code]))
            if source.prediction is None and source.score_for == "positive":
                predicted[changed] = facts.score[changed] >= np.float32(change.threshold)
            elif source.prediction is None:
                predicted[changed] = facts.score[changed] > np.float32(1 - change.threshold)
        return replace(facts, version=version, predicted=predicted)

    def _count_versions(self, counts: Counts, cases: Cases, codes: VersionCodes) -> None:
        for code, rows in _groups(cases.predictions.version):
            name = codes.names[code]
            for encoding, own, _ in self._by_encoding(cases if rows is None else cases[rows]):
                self._add(counts, (name,), encoding, own)
                if encoding.scored:
                    facts = own.predictions
                    off = off_threshold(self._monitor, name, facts.predicted, facts.score)
                    counts.tally("off_threshold", np.count_nonzero(off))

    def _count_pairs(self, counts: Counts, cases: Cases, codes: VersionCodes, pairing: Pairing) -> None:
        first, second = pairing.rows(cases.predictions)
        versions = cases.predictions.version
        for code, rows in _groups(pair_codes(versions[first], versions[second])):
            names = codes.names[code >> 32], codes.names[code & 0xFFFFFFFF]
            own_rows, other_rows = (first, second) if rows is None else (first[rows], second[rows])
            for encoding, own, chosen in self._by_encoding(cases[own_rows]):
                self._add(counts, names, encoding, own, cases.predictions[other_rows[chosen]])

    def _by_encoding(self, cases: Cases) -> Iterator[tuple[Encoding, Cases, Rows | slice]]:
        encodings = self._placement.encodings
        if len(encodings) == 1:
            yield encodings[0], cases, slice(None)
            return
        for number, rows in _groups(encoding_numbers(encodings, cases.predictions.cell)):
            yield (
                (encodings[number], cases, slice(None))
                if rows is None
                else (encodings[number], cases[rows], rows)
            )

    def _add(
        self, counts: Counts, versions: tuple[str, ...], encoding: Encoding, cases: Cases, *other: Predictions
    ) -> None:
        """Count each case in its slot of every grouping. Only here, after the join, does it get cohorts."""
        monitor, facts = self._monitor, cases.predictions
        if encoding.first_cell not in self._layouts:
            self._layouts[encoding.first_cell] = layout_for(monitor, encoding)
        layout = self._layouts[encoding.first_cell]
        terms = []
        for name, variant in counted(monitor, encoding):
            if AGGREGATES[name].paired == bool(other):
                table = TableKey(name, variant, versions, layout)
                packing = Packing.of(table, monitor)
                for keys, amounts in AGGREGATES[name].terms(monitor, variant, cases, *other):
                    terms.append((table, packing.pack(facts.time, 0, *keys), packing.slot_step, amounts))
        for slots in layout.cohorts.slots_of(encoding.positional(facts.cell)):
            for table, packed, step, amounts in terms:
                placed = packed + slots * step
                counts.add(table, occurrences(placed) if amounts is None else sum_by_key(placed, amounts))


def _groups(codes: NDArray[np.integer]) -> Iterator[tuple[int, Rows | None]]:
    """Each code and its rows; None stands for all rows."""
    if not len(codes):
        return
    if (codes == codes[0]).all():
        yield int(codes[0]), None
        return
    order = np.argsort(codes)
    for rows in np.split(order, np.flatnonzero(~follows_same(codes[order]))[1:]):
        yield int(codes[rows[0]]), np.sort(rows)
