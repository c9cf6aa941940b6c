"""The address of each view. All are query strings, so they work under any prefix that a proxy adds."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote, urlencode

import msgspec

from cohortwatch.report.model import Cohort, Comparison
from cohortwatch.report.words import listing

Query = Mapping[str, str]
WINDOWS = {"7d": 7, "30d": 30, "90d": 90, "all": None}  # in days
_DIMENSION = "cohort."


class NotFound(Exception):
    """The address names something that the report does not have."""


def chosen(query: Query, key: str, choices: Sequence[str]) -> str:
    """By default the first."""
    name = query.get(key, choices[0])
    if name not in choices:
        raise NotFound(f"There is no {key} {name!r}. Choose from: {listing(choices, 12)}.")
    return name


def window_title(name: str) -> str:
    return f"Last {WINDOWS[name]} days" if WINDOWS[name] else "All history"


def cohort_in(query: Query) -> Cohort:
    return {key.removeprefix(_DIMENSION): value for key, value in query.items() if key.startswith(_DIMENSION)}


@dataclass(frozen=True)
class Links:
    monitor: str
    live: bool = True
    alertmanager: str | None = None

    def to(self, **query: object) -> str:
        """Without a query, the overview."""
        given = {key: value for key, value in query.items() if value is not None}
        if self.live:
            return f"?{urlencode({'monitor': self.monitor} | given)}"
        return f"#?{urlencode(given)}"

    def changed(self, query: Query, page: int) -> str:
        return f"?{urlencode({**query, 'page': page})}"

    def overview(self, window: str = "all") -> str:
        return self.to(window=None if window == "all" else window)

    def cohort(self, cohort: Cohort) -> str:
        return self.to(
            view="cohort", **{_DIMENSION + dimension: value for dimension, value in cohort.items()}
        )

    def cohorts(
        self, metric: str | None = None, version: str | None = None, window: str | None = None
    ) -> str:
        return self.to(view="cohorts", metric=metric, version=version, window=window)

    def comparison(self, comparison: Comparison) -> str:
        return self.to(view="comparison", rule=comparison.rule, challenger=comparison.challenger)

    @property
    def runbook(self) -> str:
        return "runbook" if self.live else self.to(view="runbook")

    def silence(self, finding: str) -> str | None:
        """Alertmanager's form for a new silence, filled in. A quoted value there is written as in JSON."""
        if self.alertmanager is None:
            return None
        monitor, finding = (msgspec.json.encode(text).decode() for text in (self.monitor, finding))
        matchers = quote(f"{{monitor={monitor},finding={finding}}}", safe="")
        return f"{self.alertmanager.rstrip('/')}/#/silences/new?filter={matchers}"

    def explain(self, finding: str) -> str:
        """Words in capitals are for the reader to fill in."""
        source = ["--broker", "HOST:PORT"] if self.live else ["PREDICTIONS", "LABELS"]
        return shlex.join(["cohortwatch", "explain", *source, "--config", "FILE", "--finding", finding])
