"""Simulated claims, as a pure function of a seed and the time.

Model v1 flags the claims that it takes for genuine, and v2 shadows it. Three things are wrong:
- For a part of every cycle, v1 misses far more genuine claims in the north.
- For the same part, v1's scores in the west lose their confidence, though no decision changes.
- v2 raises fewer false flags than v1 overall, but more of them for people over 65.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Literal, NamedTuple

from cohortwatch.instants import SECOND, format_instant

MONITOR_FILE = Path(__file__).with_name("claims.yaml")

REGIONS = {"north": 0.25, "south": 0.35, "east": 0.25, "west": 0.15}
GENUINE = 0.3
OVER_65 = 0.15
NEVER_LABELLED = 0.005
LABEL_DELAY = (1 * SECOND, 7 * SECOND)

MISSES, MISSES_IN_REGRESSION, MISSES_V2 = 0.06, 0.35, 0.045
FALSE_FLAGS_V1, FALSE_FLAGS_V2, FALSE_FLAGS_V2_OVER_65 = 0.12, 0.04, 0.24
CONFIDENCE, CONFIDENCE_IN_REGRESSION = 0.49, 0.15  # how far from the threshold a score can be

CYCLE_SECONDS = 1200
REGRESSION = range(15, 600)  # the seconds of each cycle


class Event(NamedTuple):
    time: int
    side: Literal["predictions", "labels"]
    case_id: str
    fields: dict[str, object]


@dataclass(frozen=True)
class Simulation:
    start: int  # a whole second; all is healthy before it
    rate: int = 400  # claims a second
    seed: int = 0

    def events(self, second: int) -> Iterator[Event]:
        """Those of the claims decided in one second, counted from `start`. Their labels fall later."""
        random = Random(f"{self.seed} {second}")
        regressed = second >= 0 and second % CYCLE_SECONDS in REGRESSION
        for number in range(self.rate):
            decided = self.start + second * SECOND + number * SECOND // self.rate
            yield from _claim(random, decided, regressed)


def _claim(random: Random, decided: int, regressed: bool) -> Iterator[Event]:
    # With the time in it, an id is new even after the simulator restarts with the same seed.
    case_id = f"claim-{decided:x}-{random.getrandbits(32):08x}"
    (region,) = random.choices(list(REGIONS), list(REGIONS.values()))
    age = random.randint(66, 90) if random.random() < OVER_65 else random.randint(18, 65)
    genuine = random.random() < GENUINE
    if genuine:
        errors = {"v1": MISSES_IN_REGRESSION if regressed and region == "north" else MISSES, "v2": MISSES_V2}
    else:
        errors = {"v1": FALSE_FLAGS_V1, "v2": FALSE_FLAGS_V2_OVER_65 if age > 65 else FALSE_FLAGS_V2}

    # One draw for both versions: a claim that is hard for one model tends to be hard for the other.
    ease = random.random()
    claim = {"decided_at": format_instant(decided), "region": region, "age": age}
    for version, error in errors.items():
        flagged = genuine != (ease < error)
        muted = regressed and (version, region) == ("v1", "west")
        confidence = random.uniform(0.01, CONFIDENCE_IN_REGRESSION if muted else CONFIDENCE)
        score = round(0.5 + (confidence if flagged else -confidence), 3)
        yield Event(decided, "predictions", case_id, claim | {"model_version": version, "score": score})
    if random.random() >= NEVER_LABELLED:
        labelled = decided + random.randint(*LABEL_DELAY)
        yield Event(
            labelled, "labels", case_id, {"labelled_at": format_instant(labelled), "genuine": genuine}
        )
