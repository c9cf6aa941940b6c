"""One monitored model, as its monitor file describes it."""

from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta

from cohortwatch import limits
from cohortwatch.instants import DAY, HOUR, MINUTE, SECOND, parse_duration
from cohortwatch.monitor.cohorts import UNKNOWN, Cohorts
from cohortwatch.monitor.inputs import (
    Dimension,
    Field,
    Input,
    LabelInput,
    PredictionInput,
    Section,
    Side,
    Text,
)
from cohortwatch.monitor.measures import Measure, available_measures
from cohortwatch.monitor.rules import BudgetRule, ChangeRule, ComparisonRule, GapRule
from cohortwatch.monitor.words import MISSING, STANDARD, fold, positions

Task = Literal["binary", "multiclass", "numeric"]


class Monitor(Section, frozen=True, kw_only=True, dict=True):
    name: Annotated[str, Meta(max_length=100)]
    owner: str = "unassigned"
    alpha: Annotated[float, Meta(gt=0, lt=1)] = 0.05
    maturity: str | None = None
    retention: str | None = None
    bucket: str | None = None
    shards: Annotated[int, Meta(ge=1, le=limits.SHARDS)] = 8

    predictions: PredictionInput
    labels: LabelInput
    attributes: Input = Input()
    classes: Annotated[list[Text], Meta(max_length=limits.CLASSES)] = []
    error_cap: Annotated[float, Meta(gt=0)] | None = None
    cohorts: dict[str, Dimension] = {}
    intersections: list[list[str]] = []

    metrics: list[str] = []
    budgets: list[BudgetRule] = []
    gaps: list[GapRule] = []
    changes: list[ChangeRule] = []
    comparisons: list[ComparisonRule] = []

    @cached_property
    def task(self) -> Task:
        if self.classes:
            return "multiclass"
        return "binary" if self.error_cap is None and self.labels.range is None else "numeric"

    @property
    def class_count(self) -> int:
        """A numeric outcome has the single class 0, which only says that a value is there."""
        return {"binary": 2, "multiclass": len(self.classes), "numeric": 1}[self.task]

    @property
    def timed(self) -> bool:
        """False for a test set, which has no times and no maturity."""
        return self.maturity is not None

    @cached_property
    def maturity_us(self) -> int:
        return parse_duration(self.maturity) if self.maturity else 0

    @cached_property
    def retention_us(self) -> int:
        return parse_duration(self.retention) if self.retention else 2 * self.maturity_us

    @cached_property
    def bucket_us(self) -> int:
        if self.bucket:
            return parse_duration(self.bucket)
        return next((size for size in (DAY, HOUR, MINUTE) if 20 * size <= self.maturity_us), SECOND)

    @cached_property
    def cohort_slots(self) -> Cohorts:
        return Cohorts({name: d.declared for name, d in self.cohorts.items()}, self.intersections)

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """The numeric metrics that are counted: all of a numeric outcome, and otherwise those asked for."""
        available = available_measures(
            scores_a_class=self.task == "binary" and self.predictions.score is not None,
            error_cap=self.error_cap,
            label_range=self.labels.range,
        )
        return {
            name: m for name, m in available.items() if self.task == "numeric" or name in self.named_metrics
        }

    @cached_property
    def named_metrics(self) -> set[str]:
        rules: list[BudgetRule | GapRule | ChangeRule | ComparisonRule]
        rules = [*self.budgets, *self.gaps, *self.changes, *self.comparisons]
        return {*self.metrics, *(rule.metric for rule in rules)}

    @cached_property
    def default_label(self) -> float | None:
        """The class number, or the numeric value, that silence at maturity stands for."""
        if self.labels.default is None:
            return None
        if self.task == "numeric":
            return float(self.labels.default)
        known = STANDARD | self.label_words if self.task == "binary" else self.label_words
        return known[fold(self.labels.default)]

    @cached_property
    def label_words(self) -> dict[str, int]:
        """The class number of each folded word."""
        return positions(self.classes) if self.classes else self.labels.words

    @cached_property
    def prediction_words(self) -> dict[str, int]:
        """Predictions use the labels' words unless they name their own."""
        if self.classes:
            return self.label_words
        return self.predictions.words if self.predictions.positive else STANDARD | self.label_words

    @cached_property
    def cohort_words(self) -> dict[str, dict[str, int]]:
        """For each dimension, the position of each folded word among its values."""
        return {
            name: dict.fromkeys([*MISSING, "none"], values.index(UNKNOWN))
            | positions(values)
            | positions(self.cohorts[name].declared)
            for name, values in self.cohort_slots.values.items()
        }

    @cached_property
    def sides(self) -> tuple[Side, ...]:
        """The inputs that are read."""
        has_attributes = bool(self.dimensions("attributes"))
        return ("predictions", "labels", "attributes") if has_attributes else ("predictions", "labels")

    def input(self, side: Side) -> Input:
        source: Input = getattr(self, side)
        return source

    def dimensions(self, side: Side) -> dict[str, Dimension]:
        """Those whose field is in this input."""
        return {name: dimension for name, dimension in self.cohorts.items() if dimension.side == side}

    def id_fields(self, side: Side) -> list[Field]:
        """The other inputs use the predictions' unless they name their own. With none, a row is a case."""
        fields = self.input(side).id or self.predictions.id or []
        return fields if isinstance(fields, list) else [fields]
