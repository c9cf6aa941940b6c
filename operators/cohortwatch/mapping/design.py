"""How a case came to be labelled, and what it counts for: the optional columns of a prediction."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohortwatch import limits
from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.facts import CLUSTER_GROUPS, Observation
from cohortwatch.mapping.ids import read_ids
from cohortwatch.mapping.numbers import read_numbers
from cohortwatch.mapping.texts import Mask
from cohortwatch.monitor.inputs import Field, PredictionInput

_HEAVIEST = float(np.finfo(np.float32).max)


def design_fields(source: PredictionInput) -> list[Field | None]:
    return [*source.served, *source.observed_paths, source.observed_chance, source.weight, source.cluster]


def read_design(
    batch: Batch, columns: Mapping[str, pa.Array], source: PredictionInput, case_key: NDArray[np.uint64]
) -> Iterator[tuple[str, NDArray[Any]]]:
    """The columns that `source.optional_columns` names."""
    served = batch.passing(source.served)
    if source.served:
        yield "unserved", ~served
    if source.observed_paths or source.observed_chance:
        yield from _read_observation(batch, source, served)
    if source.weight:
        weight = read_numbers(batch, source.weight, source.decimal)
        faulty = weight.blank | weight.unreadable | (weight.values < 0)
        batch.refuse(faulty, source.weight, "is not a number of 0 or more")
        yield "weight", np.minimum(weight.values, _HEAVIEST).astype(np.float32)
    if source.cluster:
        yield "cluster", _cluster_groups(Batch(columns, batch.rows), source.cluster, case_key)


def _read_observation(
    batch: Batch, source: PredictionInput, served: Mask
) -> Iterator[tuple[str, NDArray[Any]]]:
    observed = batch.passing(source.observed_paths)
    unsaid = ~observed & batch.passing(dict.fromkeys(source.observed_paths, ""))
    hidden = ~observed
    if source.observed_chance:
        chance = read_numbers(batch, source.observed_chance, source.decimal)
        possible = (chance.values >= limits.LEAST_CHANCE) & (chance.values <= 1)
        # Only the served prediction's chance is used, so another need not have one.
        excused = ~served & chance.blank
        too_small = (chance.values > 0) & (chance.values < limits.LEAST_CHANCE)
        batch.refuse(observed & too_small, source.observed_chance, f"is under {limits.LEAST_CHANCE:g}")
        cause = "is not a chance above 0 and up to 1"
        batch.refuse(observed & ~possible & ~excused, source.observed_chance, cause)
        # A sampler may log the chance only of the cases that it drew.
        hidden = ~possible & (observed | ~chance.blank)
        unsaid = (unsaid | observed) & chance.blank
        yield "chance", np.where(possible, chance.values, 0).astype(np.float32)
    flags = np.select([hidden, ~observed], [Observation.HIDDEN, Observation.PASSED_OVER], 0)
    yield "observation", (flags + unsaid * Observation.UNSAID).astype(np.uint8)


def _cluster_groups(scratch: Batch, field: Field, case_key: NDArray[np.uint64]) -> NDArray[np.uint8]:
    """A case without a cluster, such as a guest's order, is a cluster of its own."""
    key, _ = read_ids(scratch, field)
    alone = [refusal.row for refusal in scratch.refusals if refusal.cause == "is missing"]
    key[alone] = case_key[alone] >> np.uint64(32)
    return (key % np.uint64(CLUSTER_GROUPS) + 1).astype(np.uint8)
