"""The counts of one monitor, in the form that the statistics read.

Tables are sparse: a row for each combination that occurred, ordered by bucket and then by slot. `bucket` is
the start of the decision's time bucket, and `slot` a cohort of `Monitor.cohort_slots`. A case appears in one
slot of every grouping. Nothing here knows about maturity: that is a filter on `bucket` when reading.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Ints = NDArray[np.int64]

# In a `label` column, beside the class numbers.
SILENT = -1  # no label came, or it was withdrawn: the only state that `default` fills in
DISPUTED = -2  # different labels share the latest time
AWAITED = -3  # never stored: no label yet, and not mature
UNOBSERVED = -4  # no label could come, or silence is not known to be one. `missing: at_random` does not apply
PASSED_OVER = -5  # not drawn for a label, so the cases that were drawn stand for it

# Before a predicted class, the name of a tally: its cases whose first label came after maturity.
LATE_CASES = "late_cases:"

# A numeric value in [0, 1] splits a weight of UNIT between its two neighbours on a grid of GRID + 1 points.
GRID = 64
UNIT = 1 << 20

# The bucket that holds all decisions older than the series reach, and all those of a test set.
ARCHIVE = 0


@dataclass(frozen=True, eq=False)
class CaseCounts:
    bucket: Ints
    slot: Ints
    predicted: Ints
    label: Ints
    count: Ints


@dataclass(frozen=True, eq=False)
class FineCounts(CaseCounts):
    """The same cases again, divided further."""

    part: Ints  # the score's bin, or the pattern of labels by age


@dataclass(frozen=True, eq=False)
class PairCounts:
    """Ids that two versions both scored, in the bucket and cohort that the first gave them.

    `predicted` and `label` are the first version's, so these rows are a subset of its `CaseCounts`, and the
    difference is the cases that it alone scored.
    """

    bucket: Ints
    slot: Ints
    predicted: Ints
    other_predicted: Ints
    label: Ints
    count: Ints


@dataclass(frozen=True, eq=False)
class ValueCounts:
    """A histogram of scaled numeric values: `point / GRID` has `weight / UNIT` cases.

    Rows with `defaulted` 1 hold what the SILENT cases are worth under the monitor's `default`.
    """

    bucket: Ints
    slot: Ints
    defaulted: Ints
    point: Ints
    weight: Ints


# The class of each aggregate that is also kept by weight.
SHAPES = {"cases": CaseCounts, "pairs": PairCounts, "values": ValueCounts, "differences": ValueCounts}


class Intake(Struct, frozen=True, kw_only=True):
    """The first seven add up to the events read; the next ones say what became of predictions and labels."""

    predictions: int = 0
    labels: int = 0
    attributes: int = 0
    empty_labels: int = 0
    filtered: int = 0
    after_as_of: int = 0
    rejected: int = 0
    duplicates: int = 0
    conflicts: int = 0
    corrections: int = 0
    late_labels: int = 0
    orphan_labels: int = 0
    expired: int = 0
    ineligible: int = 0
    off_threshold: int = 0  # cases whose logged decision is not the one that their score and threshold give
    lost: int = 0  # records that Kafka deleted before they were read, so in none of the above


@dataclass(frozen=True, eq=False)
class Ledger:
    cases: dict[str, CaseCounts]  # by version
    pairs: dict[tuple[str, str], PairCounts] = field(default_factory=dict)  # in both orders
    values: dict[tuple[str, str], ValueCounts] = field(default_factory=dict)  # by measure and version
    # By measure, first and second version: (1 + second's scaled value - first's) / 2, placed as in `pairs`.
    differences: dict[tuple[str, str, str], ValueCounts] = field(default_factory=dict)
    scores: dict[str, FineCounts] = field(default_factory=dict)  # by version
    ages: dict[str, FineCounts] = field(default_factory=dict)
    label_arrivals: dict[int, int] = field(default_factory=dict)  # labels by the bucket of their own time
    orphan_arrivals: dict[int, int] = field(default_factory=dict)  # the orphans among them, under `default`
    late_cases: dict[int, int] = field(default_factory=dict)  # by predicted class, over all versions
    # Every other aggregate, by its name and then as the fields above are: its columns, and `amount`.
    aggregates: dict[str, dict[Any, dict[str, Ints]]] = field(default_factory=dict)
    # The slots, and the measures or aggregates, that were added to a live monitor. They have no earlier rows.
    counted_since: dict[int, int] = field(default_factory=dict)
    measured_since: dict[str, int] = field(default_factory=dict)
    # By version and bucket, predictions that came for a closed period. They may be repeats, or lost cases.
    dropped: dict[str, dict[int, int]] = field(default_factory=dict)
    first_decision: int | None = None
    latest_label: int | None = None
    intake: Intake = field(default_factory=Intake)
    blind_spots: tuple[str, ...] = ()  # those that reading found; each also holds the gate
