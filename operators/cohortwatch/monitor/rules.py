"""The parts of a monitor file that turn counts into findings and verdicts."""

from typing import Annotated, Literal

from msgspec import Meta

from cohortwatch.monitor.inputs import Section, Text

Margin = Annotated[float, Meta(ge=0)]


class BudgetRule(Section, frozen=True, kw_only=True):
    metric: str
    max: float | None = None
    min: float | None = None
    cohort: dict[str, Text] | None = None  # the only one that it is for, in place of a general budget
    owner: str | None = None


class GapRule(Section, frozen=True, kw_only=True):
    metric: str
    across: str
    max: Margin
    owner: str | None = None


class ChangeRule(Section, frozen=True, kw_only=True):
    metric: str
    tolerance: Margin | None = None  # by default a tenth of the past rate, or of its complement if less
    per: Literal["day", "bucket"] | None = None  # by default days, unless buckets are under a minute
    owner: str | None = None


class ComparisonRule(Section, frozen=True, kw_only=True):
    incumbent: Text | None = None  # by default the version that was served when the challenger appeared
    challenger: Text | None = None  # by default each new version
    metric: str
    tolerance: Margin = 0.0
    design: Literal["paired", "split"] = "paired"
    sampled: bool = False  # the user's claim that the cases scored by both versions are a random sample
    min_count: Annotated[int, Meta(ge=0)] = 30
    min_duration: str | None = None  # by default a week, if `maturity` is a day or more
    owner: str | None = None
