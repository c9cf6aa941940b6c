"""From joined cases to counts."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from cohortwatch.aggregates.by_cell import CellSums
from cohortwatch.aggregates.declarations import Cases
from cohortwatch.aggregates.histogram import groups, occurrences
from cohortwatch.aggregates.tables import ARRIVALS, ORPHANS, Counts, Packing
from cohortwatch.join.attributes import Placement
from cohortwatch.join.observation import as_observed
from cohortwatch.join.order import Events
from cohortwatch.join.pairing import Pairing, pair_codes
from cohortwatch.join.past import Past
from cohortwatch.join.rules import join
from cohortwatch.mapping.facts import INELIGIBLE, Predictions, Rows, VersionCodes
from cohortwatch.mapping.outcomes import off_threshold
from cohortwatch.monitor.inputs import instant_of
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema.layout import Encoding, encoding_numbers
from cohortwatch.schema.records import Unreadable

# Facts joined at once: small enough for the processor's cache, large enough to hide numpy's overhead.
_PIECE = 60_000
_PIECES_SUMMED = 16  # by cell, before they get their cohorts; this bounds memory


class CaseCounter:
    def __init__(self, monitor: Monitor, past: Past) -> None:
        self._monitor = monitor
        self._past = past
        self._placement = Placement(monitor, past)
        self._sums: dict[int, CellSums] = {}  # by the first cell of an encoding

    def count(self, events: Events, listed: Mapping[int, str]) -> Counts:
        """The counts of all the facts of some ids. Cases of a version that is not `listed` are rejected."""
        counts = Counts()
        if not events.size:
            return counts
        codes = VersionCodes(listed)
        pairing = Pairing(self._monitor, codes)
        pieces = self._cases_of(events.in_pieces(_PIECE), listed, codes, counts)
        for number, cases in enumerate(pieces, 1):
            self._count_versions(counts, cases, codes)
            self._count_pairs(cases, codes, pairing)
            if number % _PIECES_SUMMED == 0:
                self._spread(counts)
        self._spread(counts)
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
        for code, rows in groups(cases.predictions.version):
            name = codes.names[code]
            for encoding, own, _ in self._by_encoding(cases[rows]):
                self._sums_of(encoding).add((name,), own)
                if encoding.scored:
                    facts = own.predictions
                    off = off_threshold(self._monitor, name, facts.predicted, facts.score)
                    counts.tally("off_threshold", np.count_nonzero(off))

    def _count_pairs(self, cases: Cases, codes: VersionCodes, pairing: Pairing) -> None:
        first, second = pairing.rows(cases.predictions)
        versions = cases.predictions.version
        for code, rows in groups(pair_codes(versions[first], versions[second])):
            names = codes.names[code >> 32], codes.names[code & 0xFFFFFFFF]
            own_rows, other_rows = first[rows], second[rows]
            for encoding, own, chosen in self._by_encoding(cases[own_rows]):
                self._sums_of(encoding).add(names, own, cases.predictions[other_rows[chosen]])

    def _by_encoding(self, cases: Cases) -> Iterator[tuple[Encoding, Cases, Rows | slice]]:
        encodings = self._placement.encodings
        if len(encodings) == 1:
            yield encodings[0], cases, slice(None)
            return
        for number, rows in groups(encoding_numbers(encodings, cases.predictions.cell)):
            yield encodings[number], cases[rows], rows

    def _sums_of(self, encoding: Encoding) -> CellSums:
        if encoding.first_cell not in self._sums:
            self._sums[encoding.first_cell] = CellSums(self._monitor, encoding)
        return self._sums[encoding.first_cell]

    def _spread(self, counts: Counts) -> None:
        for sums in self._sums.values():
            for table, histogram in sums.take():
                counts.add(table, histogram)
