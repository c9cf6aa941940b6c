"""Which versions a comparison is about. One that names none is about each new version in turn."""

from typing import NamedTuple

from cohortwatch.history.lineage import ran_side_by_side, served_before
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.monitor.rules import ComparisonRule


class Match(NamedTuple):
    incumbent: str
    challenger: str
    # One only took over from the other, so a difference between them is as likely one between two times.
    in_turn: bool = False

    @property
    def versions(self) -> tuple[str, str]:
        return self.incumbent, self.challenger


def matches_of(rule: ComparisonRule, snapshot: Snapshot) -> list[Match]:
    """Oldest challenger first."""
    if rule.incumbent is not None and rule.challenger is not None:
        return [Match(rule.incumbent, rule.challenger)]
    versions, matches = list(snapshot.versions.values()), []
    for place, challenger in enumerate(versions):
        # In a test set no version is newer than another.
        rivals = versions[:place] if snapshot.monitor.timed else [v for v in versions if v is not challenger]
        if rule.incumbent is None:
            incumbent = served_before(challenger, rivals)
        else:
            incumbent = next((rival for rival in rivals if rival.name == rule.incumbent), None)
        if incumbent and rule.challenger in (None, challenger.name):
            shares_ids = (
                rule.design == "paired" and (incumbent.name, challenger.name) in snapshot.ledger.pairs
            )
            together = shares_ids or ran_side_by_side(incumbent.history, challenger.history)
            matches.append(Match(incumbent.name, challenger.name, not together))
    return matches
