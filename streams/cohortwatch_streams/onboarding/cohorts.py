"""Which fields to offer as cohorts, and with which values."""

from typing import Any

import numpy as np

from cohortwatch.errors import BadInput
from cohortwatch_streams.files.sketch import cohort_values
from cohortwatch_streams.onboarding.fields import Fields, Profile
from cohortwatch_streams.onboarding.flow import Entry, Section

_SUGGESTED = 12


def cohort_entries(decided: Fields, labelled: Fields, described: Fields | None, by: list[str]) -> Section:
    """Those named `by`, or else the likeliest, are active. Attributes give only what predictions lack."""
    joined = {one.path: one for one in described.free() if not decided.has(one.path)} if described else {}
    for path in by:
        if labelled.has(path) and not decided.has(path) and path not in joined:
            raise BadInput(
                f"{path} is only in {labelled.feed.name}, where cases without a label lack it; "
                "give an input that has it for every case with --attributes"
            )
    likely = [
        *decided.ranked(_merit),
        *(one for path, one in joined.items() if _merit(one) and path not in by),
    ]
    likely.sort(key=lambda one: -_merit(one) * one.prominence)
    found = [joined.get(path) or decided.named(path) for path in by] + likely[:_SUGGESTED]
    chosen = (
        by or [one.path for one in found if one.hint("cohort")] or [one.path for one in found if one.few][:3]
    )
    entries: Section = {}
    for one in found:
        short = one.path.rpartition(".")[2]
        name = one.path if short in entries or short.isdecimal() else short
        dimension: dict[str, Any] = {} if name == one.path else {"field": one.path}
        dimension |= {"from": "attributes"} if one.path in joined else {}
        comment = ""
        if one.numbers is not None and (one.fractional or len(one.counts) > 12):
            quartiles = np.quantile(one.numbers, [0.25, 0.5, 0.75], method="lower")
            dimension["edges"], comment = (
                sorted({float(f"{q:.3g}") for q in quartiles}),
                "the sample's quartiles",
            )
        else:
            dimension["values"] = cohort_values(one.counts)
        entries[name] = Entry(dimension, comment, one.path in chosen)
    return entries


def _merit(one: Profile) -> float:
    usable = len(one.counts) > 1 and (one.few or one.numbers is not None) and not one.is_time
    outcome = any(map(one.hint, ("score", "prediction", "label", "id"))) or one.path == "$timestamp"
    return usable * (one.hint("cohort") + 0.01 * (not outcome) * (1 + one.few))
