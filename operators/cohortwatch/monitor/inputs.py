"""The parts of a monitor file that say where each field of an event comes from."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

# YAML scalars are kept as typed, so that version 1.10, code 007 and country NO stay what they are.
Text = Annotated[str, Meta(extra_json_schema={"type": ["string", "number", "boolean"]})]
Path = Annotated[str, Meta(min_length=1)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A mapping in the monitor file."""


class Source(Section, kw_only=True):
    """A constant, or a field whose values are translated."""

    field: Path | None = None
    value: Text | None = None
    map: dict[str, Text] = {}


# A dotted path, or one of $key, $key.PATH, $header.NAME, $timestamp and $message.PATH.
Field = Path | Source
# Each path must hold one of the listed values.
Filter = dict[str, Text | list[Text]]


class Input(Section, kw_only=True):
    topic: Path | None = None
    format: Literal["json", "registry"] = "json"
    envelope: Literal["cloudevents", "debezium"] | None = None
    each: Path | None = None
    where: Filter = {}
    id: Field | None = None
    time: Field | None = None
    time_format: str | None = None
    timezone: str | None = None


class PredictionInput(Input, kw_only=True):
    version: Field | None = None
    score: Field | None = None
    threshold: float | None = None
    thresholds: dict[str, float] = {}
    prediction: Field | None = None
    positive: Text | list[Text] | None = None
    negative: Text | list[Text] | None = None
    eligible: Filter = {}


class LabelInput(Input, kw_only=True):
    label: Field
    positive: Text | list[Text] | None = None
    negative: Text | list[Text] | None = None
    range: tuple[float, float] | None = None
    default: Text | None = None
    missing: Literal["worst_case", "at_random"] = "worst_case"
    final: bool = False


class Dimension(Section, kw_only=True):
    """One way to divide cases into cohorts. Its field is its own name unless `field` says otherwise."""

    field: Field | None = None
    values: list[Text] = []
    edges: list[float] = []
    names: list[Text] = []

    @property
    def declared(self) -> list[str]:
        if not self.edges:
            return self.values
        return self.names or [*(f"up_to_{edge:g}" for edge in self.edges), f"over_{self.edges[-1]:g}"]
