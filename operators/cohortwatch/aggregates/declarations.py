"""Everything that is counted about cases.

An aggregate is one declaration: its key columns, and what each case adds under which keys. It is then kept by
version, bucket and cohort; corrected, rolled up, stored and summed over shards; and given to the statistics
in the `Ledger`. A live monitor that gains one counts it from its open cases on, and says since when.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ages import PATTERNS, ages_of
from cohortwatch.aggregates.ledger import GRID, PASSED_OVER, SILENT, UNIT, Ints
from cohortwatch.aggregates.score_bins import BINS, bins_of
from cohortwatch.aggregates.weights import LEVELS, WHOLE, Weighting, weight_sums
from cohortwatch.instants import WEEK
from cohortwatch.mapping.facts import CLUSTER_GROUPS, Predictions, Rows
from cohortwatch.monitor.measures import Floats
from cohortwatch.monitor.metrics import ROC_AUC
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema.layout import Encoding

POWERS = range(3)  # of a value, whose sums are the count, the total and the squares


@dataclass(frozen=True)
class Cases:
    """What the join makes of facts."""

    predictions: Predictions  # one a case
    label: Ints  # the class, or one of the ledger's codes below zero
    value: NDArray[np.floating]  # the label's value, where there is one
    by_age: NDArray[np.int16]  # the label as it stood at each age; see `pattern_of`

    def __getitem__(self, rows: Rows | slice) -> "Cases":
        return Cases(self.predictions[rows], self.label[rows], self.value[rows], self.by_age[rows])


class Term(NamedTuple):
    """For each case: its value in every key column, and the whole number that it adds; by default 1."""

    keys: list[NDArray[Any]]
    amounts: Ints | None = None


@dataclass(frozen=True)
class Aggregate:
    keys: Callable[[Monitor], dict[str, range]]
    # Takes the monitor, the variant, a version's cases and, if `paired`, the other version's predictions.
    terms: Callable[..., Iterable[Term]]
    paired: bool = False  # it is kept for two versions, over the ids that both scored
    variants: Callable[[Monitor], Iterable[str]] = lambda monitor: [""]  # a table each; none turns it off
    needs: tuple[str, ...] = ()  # the score, or optional columns: facts without them are not counted
    archived_early: Callable[[Monitor], bool] = lambda monitor: False  # see `detailed_since`
    period: int = 0  # it is kept by periods of this length, in place of the monitor's buckets


def _classes(monitor: Monitor) -> range:
    return range(monitor.class_count)


def _labels(monitor: Monitor) -> range:
    return range(PASSED_OVER, monitor.class_count)


def _scaled(monitor: Monitor, measure: str, cases: Cases, scored: Predictions) -> Floats:
    label = np.where(cases.label >= 0, cases.value.astype(np.float64), monitor.default_label or 0)
    return monitor.measures[measure].scaled(scored.score.astype(np.float64), label)


def _has_value(monitor: Monitor, cases: Cases) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """By the default, and at all."""
    defaulted = (cases.label == SILENT) & (monitor.default_label is not None)
    return defaulted, (cases.label >= 0) | defaulted


def _on_the_grid(monitor: Monitor, cases: Cases, values: Floats) -> Iterator[Term]:
    """Each value splits its weight between the two nearest points, which keeps the mean."""
    defaulted, has_value = _has_value(monitor, cases)
    point, above = np.divmod(np.rint(values * (GRID * UNIT)).astype(np.int64), UNIT)
    yield Term([defaulted, point], (UNIT - above) * has_value)
    yield Term([defaulted, np.minimum(point + 1, GRID)], above * has_value)


def _as_moments(monitor: Monitor, cases: Cases, values: Floats) -> Iterator[Term]:
    _, has_value = _has_value(monitor, cases)
    for power in POWERS:
        yield Term([np.full(len(values), power)], np.rint(WHOLE * values**power).astype(np.int64) * has_value)


_Summary = Callable[[Monitor, Cases, Floats], Iterator[Term]]


def _values(summary: _Summary, monitor: Monitor, measure: str, cases: Cases) -> Iterator[Term]:
    return summary(monitor, cases, _scaled(monitor, measure, cases, cases.predictions))


def _differences(
    summary: _Summary, monitor: Monitor, measure: str, cases: Cases, other: Predictions
) -> Iterator[Term]:
    own, theirs = (_scaled(monitor, measure, cases, scored) for scored in (cases.predictions, other))
    return summary(monitor, cases, (1 + theirs - own) / 2)


def _unserved(monitor: Monitor, _: str, cases: Cases, other: Predictions) -> list[Term]:
    keys: list[NDArray[Any]] = [cases.predictions.predicted, other.predicted, cases.label]
    return [Term(keys, cases.predictions.column("unserved").astype(np.int64))]


def _capped_weights(monitor: Monitor, _: str, cases: Cases) -> list[Term]:
    met = cases.predictions.column("weight") >= np.float32(monitor.predictions.weight_cap or 0)
    return [Term([cases.predictions.predicted, cases.label], met.astype(np.int64))]


def _capped_errors(monitor: Monitor, _: str, cases: Cases) -> list[Term]:
    met = _scaled(monitor, "absolute_error", cases, cases.predictions) == 1
    return [Term([cases.predictions.predicted, cases.label], met.astype(np.int64))]


def _by_group(plain: Aggregate) -> Aggregate:
    """By group of clusters too. A design effect needs no finer time than a week."""

    def terms(monitor: Monitor, variant: str, cases: Cases, *other: Predictions) -> Iterator[Term]:
        for keys, amounts in plain.terms(monitor, variant, cases, *other):
            yield Term([cases.predictions.column("cluster"), *keys], amounts)

    return replace(
        plain,
        keys=lambda monitor: {"group": range(1, CLUSTER_GROUPS + 1), **plain.keys(monitor)},
        terms=terms,
        needs=(*plain.needs, "cluster"),
        period=WEEK,
    )


def _weighted(plain: Aggregate, weighting: Weighting) -> Aggregate:
    """The same keys and two more, under which cases add their weights and the squares of those."""

    def terms(monitor: Monitor, variant: str, cases: Cases, *other: Predictions) -> Iterator[Term]:
        for keys, parts in plain.terms(monitor, variant, cases, *other):
            for level, power, sums in weight_sums(monitor, weighting, cases.predictions, cases.label, parts):
                yield Term([*keys, level, np.full_like(level, power)], sums)

    return replace(
        plain,
        keys=lambda monitor: {**plain.keys(monitor), "level": range(len(LEVELS)), "squared": range(2)},
        terms=terms,
        needs=(*plain.needs, "chance" if weighting == "chance" else "weight"),
    )


_GRID_KEYS = {"defaulted": range(2), "point": range(GRID + 1)}
_WEIGHTED: dict[Weighting, tuple[str, ...]] = {
    "chance": ("cases", "pairs", "values", "differences"),
    "value": ("cases", "pairs"),
}

# The names are stored. To change what an aggregate means, give it a new one.
AGGREGATES = {
    "cases": Aggregate(
        keys=lambda monitor: {"predicted": _classes(monitor), "label": _labels(monitor)},
        terms=lambda monitor, _, cases: [Term([cases.predictions.predicted, cases.label])],
    ),
    "pairs": Aggregate(
        keys=lambda m: {"predicted": _classes(m), "other_predicted": _classes(m), "label": _labels(m)},
        terms=lambda m, _, cases, other: [Term([cases.predictions.predicted, other.predicted, cases.label])],
        paired=True,
    ),
    "scores": Aggregate(
        keys=lambda monitor: {"predicted": _classes(monitor), "label": _labels(monitor), "bin": BINS},
        terms=lambda _, __, c: [Term([c.predictions.predicted, c.label, bins_of(c.predictions.score)])],
        variants=lambda monitor: [""] if monitor.task == "binary" else [],
        needs=("score",),
        archived_early=lambda monitor: ROC_AUC.name not in monitor.named_metrics,
    ),
    "ages": Aggregate(
        keys=lambda monitor: {"predicted": _classes(monitor), "label": _labels(monitor), "by_age": PATTERNS},
        terms=lambda monitor, _, cases: [Term([cases.predictions.predicted, cases.label, cases.by_age])],
        variants=lambda monitor: [""] if ages_of(monitor) else [],
        archived_early=lambda monitor: True,
    ),
    "values": Aggregate(
        keys=lambda monitor: _GRID_KEYS,
        terms=partial(_values, _on_the_grid),
        variants=lambda monitor: monitor.measures,
        needs=("score",),
    ),
    "differences": Aggregate(
        keys=lambda monitor: _GRID_KEYS,
        terms=partial(_differences, _on_the_grid),
        paired=True,
        variants=lambda monitor: monitor.measures,
        needs=("score",),
    ),
}
AGGREGATES |= {
    **{f"grouped_{name}": _by_group(AGGREGATES[name]) for name in ("cases", "pairs")},
    **{
        f"grouped_{name}": _by_group(
            replace(AGGREGATES[name], keys=lambda _: {"power": POWERS}, terms=partial(terms, _as_moments))
        )
        for name, terms in (("values", _values), ("differences", _differences))
    },
}
AGGREGATES |= {
    **{
        f"{grouped}{name}_by_{weighting}": _weighted(AGGREGATES[grouped + name], weighting)
        for weighting, names in _WEIGHTED.items()
        for name in names
        for grouped in ("", "grouped_")
    },
    # A flag rate by amount needs no label, and so no chance.
    **{
        f"{name}_by_amount": replace(
            _weighted(AGGREGATES[name], "amount"),
            variants=lambda m: (
                [""] if m.predictions.observed_chance and "weighted_flag_rate" in m.named_metrics else []
            ),
        )
        for name in ("cases", "grouped_cases")
    },
    # The pairs whose first prediction was not the one that was acted on.
    "unserved": replace(
        AGGREGATES["pairs"],
        terms=_unserved,
        variants=lambda m: [""] if {"unserved", "observation"} & {*m.predictions.optional_columns} else [],
    ),
    "capped_weights": replace(AGGREGATES["cases"], terms=_capped_weights, needs=("weight",)),
    "capped_errors": replace(
        AGGREGATES["cases"],
        terms=_capped_errors,
        variants=lambda monitor: [""] if monitor.error_cap else [],
    ),
}


def counted(monitor: Monitor, encoding: Encoding) -> list[tuple[str, str]]:
    """Each aggregate and variant that the monitor keeps of predictions with this encoding."""
    return [
        (name, variant)
        for name, aggregate in AGGREGATES.items()
        if all(map(encoding.has, aggregate.needs))
        for variant in aggregate.variants(monitor)
    ]
