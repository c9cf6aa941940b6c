"""The parts of a monitor file that say where each field of an event comes from."""

from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec import field as declare

from cohortwatch.instants import DAY, SECOND, from_datetime
from cohortwatch.monitor.cohorts import OTHER, UNKNOWN
from cohortwatch.monitor.words import binary_words, fold, listed

Side = Literal["predictions", "labels", "attributes"]

# The values of `time_format` that are not strptime patterns, and the nanoseconds in their unit.
EPOCH_UNITS = {
    "epoch_days": DAY * 1000,
    "epoch_s": SECOND * 1000,
    "epoch_ms": 10**6,
    "epoch_us": 10**3,
    "epoch_ns": 1,
}

# YAML scalars are kept as typed, so that version 1.10, code 007 and country NO stay what they are.
Text = str
Path = Annotated[str, Meta(min_length=1)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A mapping in the monitor file."""


class Source(Section, frozen=True, kw_only=True, dict=True):
    """A constant, or a field whose values are translated."""

    field: Path | None = None
    value: Text | None = None
    map: dict[str, Text] = {}

    @cached_property
    def translations(self) -> dict[str, str]:
        return {fold(word): meaning for word, meaning in self.map.items()}


# A dotted path, or one of $key, $key.PATH, $header.NAME, $timestamp and $message.PATH.
Field = Path | Source
# Each path must hold one of the listed values.
Filter = dict[str, Text | list[Text]]


def path_of(field: Field | None) -> str | None:
    return field.field if isinstance(field, Source) else field


class Input(Section, frozen=True, kw_only=True):
    topic: Path | None = None
    format: Literal["json", "registry"] = "json"
    envelope: Literal["cloudevents", "debezium"] | None = None
    each: Path | None = None
    where: Filter = {}
    id: Field | list[Field] | None = None
    time: Field | None = None
    time_format: str | None = None
    timezone: str | None = None
    decimal: Literal[".", ","] | None = None
    positive: Text | list[Text] | None = None
    negative: Text | list[Text] | None = None

    @property
    def words(self) -> dict[str, int]:
        return binary_words(listed(self.positive), listed(self.negative))

    @property
    def zone_of_counts(self) -> str | None:
        """The zone of a time that comes as a number. That is an instant, whatever `timezone` says, unless it
        counts days or is a column of a Debezium row, which sends the wall clock as if it were UTC."""
        in_a_row = self.envelope == "debezium" and not (path_of(self.time) or "").startswith("$")
        return self.timezone if in_a_row or self.time_format == "epoch_days" else None


def instant_of(text: str) -> int:
    return from_datetime(datetime.fromisoformat(text))


class ThresholdChange(Section, frozen=True, kw_only=True):
    """Decisions from this time on were made by another threshold, and are shown as a version of their own."""

    since: Text
    threshold: float
    version: Text | None = None  # by default, every version

    def name_of(self, version: str) -> str:
        return f"{version}@{self.threshold:.15g}"


class PredictionInput(Input, frozen=True, kw_only=True):
    version: Field | None = None
    score: Field | None = None
    score_for: Literal["positive", "negative"] = "positive"
    threshold: float | None = None
    thresholds: dict[str, float] = {}
    threshold_changes: list[ThresholdChange] = []
    prediction: Field | None = None
    eligible: Filter = {}
    served: Filter = {}
    observed: Literal["all", "flagged", "unflagged"] | Filter = "all"
    observed_chance: Field | None = None
    weight: Field | None = None
    weight_cap: Annotated[float, Meta(gt=0)] | None = None
    cluster: Field | None = None

    @property
    def observed_paths(self) -> Filter:
        return {} if isinstance(self.observed, str) else self.observed

    @property
    def withheld_class(self) -> int | None:
        """The decision after which no label can come."""
        return {"flagged": 0, "unflagged": 1}.get(self.observed) if isinstance(self.observed, str) else None

    @property
    def optional_columns(self) -> list[str]:
        """Those that its facts have."""
        mapped = {
            "unserved": self.served,
            "observation": self.observed_paths or self.observed_chance,
            "chance": self.observed_chance,
            "weight": self.weight,
            "cluster": self.cluster,
        }
        return [name for name, field in mapped.items() if field]

    def threshold_of(self, version: str) -> float | None:
        for change in self.threshold_changes:
            if version.endswith(change.name_of("")):
                return change.threshold
        return self.thresholds.get(version, self.threshold)

    def deciding_threshold(self, version: str) -> float | None:
        """The one that mapping applies. There is none where events hold the decision itself."""
        return None if self.prediction else self.thresholds.get(version, self.threshold)


class LabelInput(Input, frozen=True, kw_only=True):
    label: Field
    range: tuple[float, float] | None = None
    default: Text | None = None
    missing: Literal["worst_case", "at_random"] = "worst_case"
    final: bool = False


class Dimension(Section, frozen=True, kw_only=True):
    """One way to divide cases into cohorts. Its field is its own name unless `field` says otherwise."""

    field: Field | None = None
    side: Literal["predictions", "attributes"] = declare(default="predictions", name="from")
    values: list[Text] = []
    edges: list[float] = []
    names: list[Text] = []

    @property
    def declared(self) -> list[str]:
        if self.values or self.names or not self.edges:
            # In lower case, these two name the cohorts of undeclared and of missing values.
            return [word.title() if word in (OTHER, UNKNOWN) else word for word in self.values or self.names]
        return [*(f"up_to_{edge:.15g}" for edge in self.edges), f"over_{self.edges[-1]:.15g}"]

    def source(self, name: str) -> Field:
        if isinstance(self.field, Source) and self.field.field is None and self.field.value is None:
            return Source(field=name, map=self.field.map)
        return self.field or name
