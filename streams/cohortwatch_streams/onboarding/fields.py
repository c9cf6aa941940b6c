"""What the fields of a sample look like, and which of them is likely to be what."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from cohortwatch.errors import BadInput
from cohortwatch.mapping.numbers import parsed
from cohortwatch.mapping.texts import distinct, plain, texts
from cohortwatch.mapping.times import EARLIEST, instants
from cohortwatch.monitor.inputs import Input
from cohortwatch.monitor.shape import nearest
from cohortwatch.monitor.words import MISSING, STANDARD, fold
from cohortwatch_streams.onboarding.feeds import Feed

# Words in a field's name that suggest a role, the strongest first.
HINTS = {
    "id": "id uuid guid key ref identifier reference number no",
    "time": "decided predicted scored decision prediction timestamp time ts at created date datetime on",
    "label_time": "labelled labeled label resolved reviewed closed outcome updated",
    "version": "version variant model inferenceservicename",
    "score": "score probability proba prob probabilities confidence risk predictions outputs output p",
    "prediction": "prediction predicted pred flagged flag decision output yhat",
    "label": "label truth actual target outcome true genuine observed obs y class result",
    "cohort": "region country sex gender race ethnicity age segment group language locale channel device",
    "chance": "chance inclusion sampling sample sampled holdout review audit exploration explore propensity",
    "drawn": "holdout heldout held sampled sample drawn selected reviewed review audited audit control "
    "explore exploration observed blocked declined approved accepted action treatment status decision",
    "served": "served serving shadow champion challenger live primary active acted production role mode",
    "shadow": "shadow challenger",
    "cluster": "customer user account client member patient borrower household card merchant conversation "
    "session device",
    "weight": "amount amt exposure principal balance revenue price cost value usd eur gbp total",
}
MOST_VALUES = 30
_TYPE = "$message.type"
# Fields that describe the message and not the case.
_PLUMBING = re.compile(
    r"(?:^|[._])(?:eventVersion|specversion|datacontenttype|observedContentType)$"
    r"|^(?:captureData\.endpoint\w+|groundTruthData)\.(?:mode|encoding)$"
)
_DATE_LIKE = re.compile(r"\d{1,4}[/. -](?:\d\d?|[a-z]{3})[/. -]\d{2,4}\b", re.IGNORECASE)


def hint(path: str, role: str) -> float:
    """From 0 to 1: how strongly a name suggests the role."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", path).lower())
    hints = HINTS[role].split()
    return max((1 - hints.index(word) / len(hints) for word in words if word in hints), default=0)


class Profile:
    """One field of a sample."""

    def __init__(self, path: str, column: pa.Array, source: Input, now: int) -> None:
        self.path, self.column = path, plain(column)
        self._source, self._now = source, now
        words, indices = distinct(self.column)
        counted = zip(words, np.bincount(indices).tolist(), strict=True)
        self.counts = Counter({word.strip(): count for word, count in counted if word.strip()})
        self.filled = self.counts.total()

    def hint(self, role: str) -> float:
        return hint(self.path, role)

    def among(self, rows: NDArray[np.bool_]) -> "Profile":
        return Profile(self.path, self.column.filter(rows), self._source, self._now)

    @cached_property
    def spellings(self) -> dict[str, str]:
        """The commonest spelling of each value, by its folded form, the commonest value first."""
        found: dict[str, str] = {}
        for word, _ in self.counts.most_common():
            found.setdefault(fold(word), word)
        return found

    @cached_property
    def classes(self) -> dict[str, str]:
        return {word: spelling for word, spelling in self.spellings.items() if word not in MISSING}

    @property
    def prominence(self) -> float:
        """The event's own fields beat their like in the wrapping."""
        return 0.7 if self.path.startswith("$") else 1.0

    @property
    def few(self) -> bool:
        return len(self.counts) <= 4 * MOST_VALUES and 0 < len(self.spellings) <= MOST_VALUES

    @property
    def yes_or_no(self) -> bool:
        return self.few and self._share(lambda word: word in STANDARD or word in MISSING) >= 0.95

    @cached_property
    def numbers(self) -> NDArray[np.float64] | None:
        """Its values as the mapping reads them, if nearly all are numbers."""
        words = texts(self.column)
        values, ambiguous = parsed(words, None)
        if ambiguous.any():  # a number either way
            values = np.where(ambiguous, parsed(words, ",")[0], values)
        values = values[np.isfinite(values)]
        return values if len(values) and len(values) >= 0.9 * self.filled else None

    @property
    def fractional(self) -> bool:
        return self.numbers is not None and bool((self.numbers % 1).any())

    @property
    def complete(self) -> bool:
        return self.filled == len(self.column)

    @property
    def within_0_and_1(self) -> bool:
        return self.numbers is not None and bool(0 <= self.numbers.min() <= self.numbers.max() <= 1)

    @property
    def is_chance(self) -> bool:
        return bool(self.hint("chance")) and self.fractional and self.within_0_and_1

    @cached_property
    def is_time(self) -> bool:
        if not self.filled:
            return False
        if _DATE_LIKE.match(next(iter(self.counts))):
            return True
        times = instants(self.column, self._source)
        plausible = ((times > EARLIEST * 30) & (times < self._now * 1.01)).sum() >= 0.9 * self.filled
        # A large number may as well be an id.
        return bool(plausible and (self.numbers is None or self.hint("time") or self.hint("label_time")))

    def _share(self, holds: Callable[[str], bool]) -> float:
        return sum(count for word, count in self.counts.items() if holds(fold(word))) / self.filled


class Fields:
    """The fields of one side, inside whatever wraps them."""

    def __init__(self, feed: Feed, now: int, event_type: str = "response") -> None:
        self.feed = feed
        self.has_requests = False  # beside the events that these are the fields of
        source = Input(format="registry" if feed.format == "registry" else "json")
        columns = feed.columns(source)
        for find in (_envelope, _each):
            if (found := find(source, list(columns))) != source:
                source, columns = found, feed.columns(found)
        self.columns = {path: column for path, column in columns.items() if column is not None}
        self.repeated = [path for path in columns if path not in self.columns]
        if source.envelope == "cloudevents" and _TYPE in self.columns:
            source = self._keep_one_type(source, event_type)
        self.source = source
        self.profiles = {path: Profile(path, column, source, now) for path, column in self.columns.items()}
        self.taken = {path for path in self.columns if _PLUMBING.search(path)}

    def _keep_one_type(self, source: Input, wanted: str) -> Input:
        """A request and its response share an id, and only one of them is the prediction."""
        types = texts(self.columns[_TYPE])
        counts = Counter(filter(None, types.to_pylist()))
        if len(counts) < 2:
            return source
        likely = max(counts, key=lambda word: (wanted in word.lower(), counts[word]))
        self.has_requests = any("request" in word.lower() for word in counts.keys() - {likely})
        self.columns = {path: column.filter(pc.equal(types, likely)) for path, column in self.columns.items()}
        return replace(source, where={_TYPE: likely})

    def has(self, path: str) -> bool:
        return path in self.profiles and self.profiles[path].filled > 0

    def named(self, path: str) -> Profile:
        if path in self.repeated:
            raise BadInput(f"{self.feed.name} has several columns named {path!r}; rename one")
        if path not in self.profiles:
            raise BadInput(f"{self.feed.name} has no field {path!r}; {nearest(path, self.profiles)}")
        return self.profiles[path]

    def free(self) -> list[Profile]:
        return [
            profile for path, profile in self.profiles.items() if path not in self.taken and profile.filled
        ]

    def ranked(self, merit: Callable[[Profile], float]) -> list[Profile]:
        """The free fields with any merit, best first."""
        merits = {one.path: merit(one) * one.prominence for one in self.free()}
        return [
            self.profiles[path] for path in sorted(merits, key=lambda path: -merits[path]) if merits[path] > 0
        ]


def _envelope(source: Input, paths: list[str]) -> Input:
    if {"specversion", "$header.ce_specversion"} & {*paths}:
        return replace(source, envelope="cloudevents")
    inner = {path.removeprefix("payload.") for path in paths}
    if "op" in inner and any(path.startswith("after.") for path in inner):
        return replace(source, envelope="debezium")
    return source


def _each(source: Input, paths: Iterable[str]) -> Input:
    """A list holds cases if its items have both an id and an outcome."""
    items: dict[str, str] = {}
    for path in paths:
        if not path.startswith("$") and (found := re.fullmatch(r"(?:(.+?)\.)??0\.(.+)", path)):
            each = found[1] or "$message"
            items[each] = f"{items.get(each, '')} {found[2]}"
    for each, names in items.items():
        outcome = any(hint(names, role) for role in ("score", "prediction", "label"))
        if each == "$message" or (hint(names, "id") and outcome):
            return replace(source, each=each)
    return source
