"""When each finding held. Detection replays all episodes from the counts anyway, so nothing is stored."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from cohortwatch import limits
from cohortwatch.detection.early import Suspicion
from cohortwatch.detection.incidents import Incident, Incidents
from cohortwatch.detection.watches import Watch
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import to_datetime
from cohortwatch.report.early_findings import Sign
from cohortwatch.report.findings import SERVED, findings_of
from cohortwatch.report.model import Finding, FindingSpan, Past


class _Spell(NamedTuple):
    """What has not happened is FOREVER away."""

    opened: int
    confirmed: int
    resolved: int
    about: str
    shown: Incident
    sign: Sign | None = None  # where an early look shows it


def past_findings(
    snapshot: Snapshot, incidents: Incidents, signs: Sequence[Sign], current: Sequence[Finding]
) -> Past:
    """Open and resolved ones have a limit each, so that neither kind crowds out the other."""
    as_of = snapshot.as_of
    if as_of is None or not snapshot.monitor.timed:
        return Past()
    spells = sorted(_spells(incidents, signs), key=lambda spell: spell.opened, reverse=True)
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


def _spells(incidents: Incidents, signs: Sequence[Sign]) -> Iterator[_Spell]:
    by_rule: dict[Hashable, list[_Spell]] = defaultdict(list)
    early: dict[Hashable, list[_Spell]] = defaultdict(list)
    for watch, by_track in incidents.items():
        for track, found in by_track:
            about = track.apart or SERVED
            for incident in found:
                by_rule[watch, about, incident.slot].append(_spell(about, incident))
    for sign in signs:
        spell = _spell(sign.about, sign.found.incident)._replace(resolved=sign.found.ended, sign=sign)
        if isinstance(sign.found, Suspicion):
            spell = spell._replace(confirmed=FOREVER)
        early[sign.key].append(spell)
    for episodes in (*by_rule.values(), *early.values()):
        yield from _merged(episodes)


def _merged(episodes: Sequence[_Spell]) -> Iterator[_Spell]:
    """A finding holds for as long as any track or peer shows it, so episodes that overlap are one spell."""
    spell, *later = sorted(episodes, key=lambda each: each.opened)
    for following in later:
        if following.opened <= spell.resolved:
            spell = _joined(spell, following)
        else:
            yield spell
            spell = following
    yield spell


def _spell(about: str, incident: Incident) -> _Spell:
    return _Spell(incident.opened_at, incident.confirmed_at, incident.closed_at, about, incident)


def _joined(first: _Spell, second: _Spell) -> _Spell:
    return max(first, second, key=lambda spell: spell.shown.confirmed)._replace(
        opened=first.opened,
        confirmed=min(first.confirmed, second.confirmed),
        resolved=max(first.resolved, second.resolved),
    )


def _worded(snapshot: Snapshot, spells: Sequence[_Spell]) -> Iterator[tuple[_Spell, Finding]]:
    by_watch: dict[Watch, list[_Spell]] = defaultdict(list)
    for spell in spells:
        if spell.sign:
            yield spell, spell.sign.worded(snapshot.monitor)
        else:
            by_watch[spell.shown.watch].append(spell)
    for alike in by_watch.values():
        about, shown = [spell.about for spell in alike], [spell.shown for spell in alike]
        yield from zip(alike, findings_of(snapshot.monitor, about, shown), strict=True)
