"""Signs in a sample that its labels or its cases need a key which the monitor lacks.

`init` writes each piece of advice into its draft, and `check` gives it as a remark.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.numbers import read_numbers
from cohortwatch.mapping.texts import interpreted
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import NO, YES, fold, listed
from cohortwatch_streams.onboarding.chances import total_of
from cohortwatch_streams.onboarding.feeds import Reading
from cohortwatch_streams.onboarding.fields import Profile
from cohortwatch_streams.onboarding.joins import facts_column
from cohortwatch_streams.onboarding.sampled import Sampled

Flags = NDArray[np.bool_]

# Cases have "no labels" when so many are due at the others' rate, and at most a trickle of those came.
_DUE, _TRICKLE = 10, 0.02
_SERVED_WORDS = {"served", "live", "champion", "primary", "production", "prod", "active", "main", "incumbent"}
_CAP_QUANTILE = 0.99
_RECURRING = 0.9  # different values for each case, under which a field recurs


class Advice(NamedTuple):
    side: Side
    keys: dict[str, Any]
    reason: str
    sure: bool = True  # otherwise only the user can tell
    optional: bool = False  # no rate is wrong without it


def advice_for(monitor: Monitor, cases: Sampled, decided: Reading, labelled: Reading) -> Iterator[Advice]:
    source, labels = monitor.predictions, facts_column(labelled, "value")
    labels = labels[labels >= 0]
    only_positive = monitor.task == "binary" and len(labels) > 0 and bool((labels == 1).all())
    only_positive &= not cases.has_label.all()
    if only_positive and monitor.labels.default is None:
        reason = "every label is positive, so a case without one is most likely negative"
        dated = bool(monitor.labels.time or not monitor.timed)
        reason += "" if dated else "; it needs `time` here, or `audit --as-of`"
        yield Advice("labels", {"default": (listed(monitor.labels.negative) or ["0"])[0]}, reason, dated)
    if not len(cases.facts):
        return
    if source.version and not source.served:
        yield from _served(cases, decided)
    if not source.observed_chance and (sample := list(_drawn(cases))):
        yield from sample
    elif source.observed == "all" and not source.observed_chance and monitor.task == "binary":
        yield from _unobserved(cases, only_positive)
    if not source.cluster:
        yield from _cluster(cases)
    if not source.weight and monitor.task == "binary":
        yield from _weight(cases)


def _served(cases: Sampled, decided: Reading) -> Iterator[Advice]:
    keys, versions = facts_column(decided, "key"), facts_column(decided, "version")
    order = np.argsort(keys)
    if not ((np.diff(keys[order]) == 0) & (np.diff(versions[order]) != 0)).any():
        return
    for one in (one for one in cases.likely("served") if one.few):
        wanted = _SERVED_WORDS | (NO if one.hint("shadow") else YES)
        values = [spelling for word, spelling in one.spellings.items() if word in wanted]
        served = cases.facts[_holding(one, values)]
        versions_of_ids = np.unique(np.column_stack([served.key, served.version]), axis=0)
        if values and len(versions_of_ids) * _RECURRING <= len(np.unique(served.key)):
            reason = f"several versions score one id, and {one.path} seems to say which was acted on"
            yield Advice("predictions", {"served": {one.path: values}}, reason)
            return
    reason = "several versions score one id; unless a field says which was acted on, the oldest is taken"
    yield Advice("predictions", {"served": {"FIELD": "VALUE"}}, reason, sure=False, optional=True)


def _drawn(cases: Sampled) -> Iterator[Advice]:
    """A holdout or a sample. Its marker is the one by which the chances add up."""
    field = next((one for one in cases.likely("chance") if one.is_chance), None)
    if field is None:
        return
    numbers = read_numbers(Batch({field.path: field.column}, len(cases.facts)), field.path, None)
    # Of an id's versions, the one with a chance speaks for it.
    order = np.argsort(-numbers.values, kind="stable")
    rows = order[np.unique(cases.facts.key[order], return_index=True)[1]]
    rows = rows[(numbers.values[rows] > 0) | numbers.blank[rows]]
    chance, has_label = numbers.values[rows], cases.has_label[rows]
    for one, values in _markers(cases):
        drawn = _holding(one, values)[rows]
        if drawn.all() or not drawn.any() or not chance[drawn].all():
            continue
        if has_label[drawn].mean() >= has_label[~drawn].mean() and total_of(chance, drawn).adds_up:
            reason = (
                f"{one.path} seems to say which cases were drawn to get a label, and {field.path} how likely"
            )
            yield Advice(
                "predictions", {"observed": {one.path: values}, "observed_chance": field.path}, reason
            )
            return
    reason = f"if {field.path} is the chance of a holdout or a sample, say which cases could get a label"
    keys = {"observed": {"FIELD": "VALUE"}, "observed_chance": field.path}
    yield Advice("predictions", keys, reason, sure=False)


def _markers(cases: Sampled) -> Iterator[tuple[Profile, list[str]]]:
    """Filters that may pass the cases which can get a label."""
    yield from _dividing(cases)
    # A holdout may be drawn from all cases, of which those that are not flagged get labels anyway.
    yield from (
        (one, [value]) for one in cases.likely("drawn") if one.few for value in one.spellings.values()
    )


def _dividing(cases: Sampled) -> Iterator[tuple[Profile, list[str]]]:
    """Fields of which only some values get labels, with those values."""
    for one in (one for one in cases.likely("drawn") if one.few and not one.fractional):
        values = [*one.spellings.values(), *[""] * (not one.complete)]
        labelled = [value for value in values if not _has_no_labels(_holding(one, [value]), cases.has_label)]
        if labelled != values:
            yield one, labelled


def _unobserved(cases: Sampled, only_positive: bool) -> Iterator[Advice]:
    # Labels follow the version that was acted on, and the flags of a shadow get them.
    versions = [cases.facts.version == code for code in np.unique(cases.facts.version)]
    flagged = cases.facts.predicted == 1
    if any(_has_no_labels(flagged[own], cases.has_label[own]) for own in versions):
        yield Advice("predictions", {"observed": "unflagged"}, "flagged cases get no label, as if blocked")
    elif any(_has_no_labels(~flagged[own], cases.has_label[own]) for own in versions):
        # Where only positives are labelled, so it is with a model that misses none.
        yield Advice(
            "predictions", {"observed": "flagged"}, "only flagged cases get a label", not only_positive
        )
    elif marker := next(_dividing(cases), None):
        reason = (
            "only these get a label; if they are drawn at random, log the chance too, as `observed_chance`"
        )
        yield Advice("predictions", {"observed": {marker[0].path: marker[1]}}, reason, sure=False)
    elif only_positive:
        reason = "can a flagged case get a label? If it is blocked, its silence must not pass for the default"
        yield Advice("predictions", {"observed": "unflagged"}, reason, sure=False, optional=True)


def _cluster(cases: Sampled) -> Iterator[Advice]:
    first = cases.one_of_each_id
    for one in cases.likely("cluster"):
        own = one.among(first)
        if not (own.few or own.fractional or own.is_time) and len(own.counts) < _RECURRING * own.filled:
            reason = f"{one.path} recurs, and without this the cases of one are taken to be independent"
            yield Advice("predictions", {"cluster": one.path}, reason)
            return


def _weight(cases: Sampled) -> Iterator[Advice]:
    for one in cases.likely("weight"):
        if one.numbers is not None and not one.few and one.numbers.min() >= 0:
            cap = float(f"{np.quantile(one.numbers, _CAP_QUANTILE) or one.numbers.max():.2g}")
            reason = f"for rates by value, such as weighted_recall; 99% of {one.path} is under the cap"
            keys = {"weight": one.path, "weight_cap": cap}
            yield Advice("predictions", keys, reason, sure=False, optional=True)
            return


def _holding(one: Profile, values: list[str]) -> Flags:
    words = set(map(fold, values))
    return interpreted(one.column, lambda word: fold(word) in words, np.bool_)


def _has_no_labels(these: Flags, has_label: Flags) -> bool:
    due = 0.0 if these.all() else has_label[~these].mean() * these.sum()
    return bool(due >= _DUE and has_label[these].sum() <= _TRICKLE * due)
