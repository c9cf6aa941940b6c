"""When each finding held. Detection replays all episodes from the counts anyway, so nothing is stored."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from cohortwatch import limits
from cohortwatch.detection.incidents import Incident
from cohortwatch.detection.tracks import Track
from cohortwatch.detection.watches import Watch
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import to_datetime
from cohortwatch.report.findings import SERVED, findings_of
from cohortwatch.report.model import Finding, FindingSpan, Past

Incidents = Mapping[Watch, Sequence[tuple[Track, Sequence[Incident]]]]


class _Spell(NamedTuple):
    """What has not happened is FOREVER away."""

    opened: int
    confirmed: int
    resolved: int
    about: str
    shown: Incident


def past_findings(snapshot: Snapshot, incidents: Incidents, current: Sequence[Finding]) -> Past:
    """Open and resolved ones have a limit each, so that neither kind crowds out the other."""
    as_of = snapshot.as_of
    if as_of is None or not snapshot.monitor.timed:
        return Past()
    spells = sorted(_spells(incidents), key=lambda spell: spell.opened, reverse=True)
    still_open = [spell for spell in spells if spell.resolved == FOREVER][: limits.HISTORY_ENTRIES]
    resolved = [spell for spell in spells if spell.resolved != FOREVER][: limits.HISTORY_ENTRIES]
    by_id = {finding.id: finding for finding in current}

    def reached(instant: int) -> datetime | None:
        return None if instant == FOREVER else to_datetime(min(instant, as_of))

    spans = [
        FindingSpan(
            opened=to_datetime(min(spell.opened, as_of)),  # a stop is found before its period ends
            confirmed=reached(spell.confirmed),
            resolved=reached(spell.resolved),
            finding=by_id.get(finding.id, finding) if spell.resolved == FOREVER else finding,
        )
        for spell, finding in _worded(snapshot, [*still_open, *resolved])
    ]
    spans.sort(key=lambda span: span.opened, reverse=True)
    return Past(findings=spans, findings_left_out=len(spells) - len(spans))


def _spells(incidents: Incidents) -> Iterator[_Spell]:
    """A finding holds for as long as any track or peer shows it, so episodes that overlap are one spell."""
    by_finding: dict[tuple[Watch, str, int], list[_Spell]] = defaultdict(list)
    for watch, by_track in incidents.items():
        for track, found in by_track:
            about = track.apart or SERVED
            for incident in found:
                by_finding[watch, about, incident.slot].append(_spell(about, incident))
    for episodes in by_finding.values():
        spell, *later = sorted(episodes, key=lambda each: each.opened)
        for following in later:
            if following.opened <= spell.resolved:
                spell = _joined(spell, following)
            else:
                yield spell
                spell = following
        yield spell


def _spell(about: str, incident: Incident) -> _Spell:
    episode, ends = incident.episode, incident.timeline.ends
    opened, confirmed, resolved = (
        FOREVER if periods is None else int(ends[periods - 1])
        for periods in (episode.opened, episode.confirmed, episode.closed)
    )
    return _Spell(opened, confirmed, resolved, about, incident)


def _joined(first: _Spell, second: _Spell) -> _Spell:
    return first._replace(
        confirmed=min(first.confirmed, second.confirmed),
        resolved=max(first.resolved, second.resolved),
        shown=max(first.shown, second.shown, key=lambda incident: incident.confirmed),
    )


def _worded(snapshot: Snapshot, spells: Sequence[_Spell]) -> Iterator[tuple[_Spell, Finding]]:
    by_watch: dict[Watch, list[_Spell]] = defaultdict(list)
    for spell in spells:
        by_watch[spell.shown.watch].append(spell)
    for alike in by_watch.values():
        about, shown = [spell.about for spell in alike], [spell.shown for spell in alike]
        yield from zip(alike, findings_of(snapshot.monitor, about, shown), strict=True)
