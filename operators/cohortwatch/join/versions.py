"""Which model versions are counted.

A field that is unique per event, mapped as the version by mistake, would add a version with every case. So
once LIVE_VERSIONS are open, a new name has to recur before it is listed. Facts are kept either way, and a
version that is listed late is counted in full.
"""

from collections import OrderedDict
from collections.abc import Container, Mapping

import numpy as np
from numpy.typing import NDArray

from cohortwatch import limits
from cohortwatch.monitor.spec import Monitor

MOST_VERSIONS = 10 * limits.LIVE_VERSIONS
RECURRING = 3
_MOST_CANDIDATES = 20_000


def named_versions(monitor: Monitor) -> set[str]:
    compared = (name for rule in monitor.comparisons for name in (rule.incumbent, rule.challenger))
    return {*monitor.predictions.thresholds, *filter(None, compared)}


def listed_name(shown: str, listed: Container[str]) -> str:
    """The version behind a name in the counts, which may end in a changed threshold."""
    return shown if shown in listed else shown.rpartition("@")[0]


def one_offs(cases: Mapping[str, int], named: Container[str]) -> dict[str, int]:
    """The versions that hardly recur, if they abound. A few are smoke tests, and count like any version."""
    rare = {name: amount for name, amount in cases.items() if amount < RECURRING and name not in named}
    return rare if len(rare) >= limits.LIVE_VERSIONS // 2 else {}


class Admission:
    def __init__(self, monitor: Monitor, listed: dict[int, str], room: int) -> None:
        self._named = named_versions(monitor)
        self._listed = listed
        self._room = room
        self._live: set[int] = set()
        self._sightings: OrderedDict[int, int] = OrderedDict()

    def admit(self, codes: NDArray[np.uint32], names: Mapping[int, str]) -> dict[int, str]:
        """The versions to list, given the codes of new predictions."""
        admitted: dict[int, str] = {}
        for code, seen in _frequencies(codes).items():
            if code not in self._listed:
                seen += self._sightings.pop(code, 0)
                welcome = len(self._live) < self._room or seen >= RECURRING
                full = len(self._listed) + len(admitted) >= MOST_VERSIONS
                if names[code] not in self._named and (full or not welcome):
                    self._sightings[code] = seen
                    if len(self._sightings) > _MOST_CANDIDATES:
                        self._sightings.popitem(last=False)
                    continue
                admitted[code] = names[code]
            self._live.add(code)
        return admitted

    def keep_open(self, codes: NDArray[np.uint32]) -> None:
        """Versions with none of these predictions have retired, and make room."""
        self._live = self._listed.keys() & _frequencies(codes).keys()

    def to_forget(self, last_used: Mapping[str, int]) -> list[int]:
        """The retired versions that must make room, so that LIVE_VERSIONS more can always be listed."""
        retired = [c for c, name in self._listed.items() if c not in self._live and name not in self._named]
        retired.sort(key=lambda code: last_used.get(self._listed[code], 0))
        return retired[: max(len(self._listed) - (MOST_VERSIONS - limits.LIVE_VERSIONS), 0)]

    def one_offs(self, codes: NDArray[np.uint32]) -> list[int]:
        """Listed versions that never recurred in these predictions, once there is no room left."""
        if len(self._live) < self._room:
            return []
        cases = {
            self._listed[code]: seen for code, seen in _frequencies(codes).items() if code in self._listed
        }
        rare = one_offs(cases, self._named)
        return [code for code, name in self._listed.items() if name in rare]


def _frequencies(codes: NDArray[np.uint32]) -> dict[int, int]:
    values, amounts = np.unique(codes, return_counts=True)
    return dict(zip(values.tolist(), amounts.tolist(), strict=True))
