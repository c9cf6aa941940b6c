"""What a monitor makes of a sample, and what looks wrong with that."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cohortwatch import limits
from cohortwatch.instants import format_instant
from cohortwatch.mapping.facts import INELIGIBLE, WITHDRAWN
from cohortwatch.mapping.mapped import Refusal
from cohortwatch.mapping.texts import plain, texts
from cohortwatch.monitor.cohorts import OTHER, UNKNOWN
from cohortwatch.monitor.inputs import Side, path_of
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import fold
from cohortwatch_streams.onboarding.chances import judge_chances
from cohortwatch_streams.onboarding.counting import try_counting
from cohortwatch_streams.onboarding.decisions import compare_decisions
from cohortwatch_streams.onboarding.feeds import Feed, Reading
from cohortwatch_streams.onboarding.flow import flow
from cohortwatch_streams.onboarding.joins import facts_column, join
from cohortwatch_streams.onboarding.remarks import Remarks
from cohortwatch_streams.onboarding.sampled import sampled_cases
from cohortwatch_streams.onboarding.situations import advice_for

_EXAMPLES = 2
_LISTED = 8
# A worker goes on past a bad event, so on a topic only this share of them fails the check.
_TOLERATED = 0.05


def try_out(monitor: Monitor, feeds: Mapping[Side, Feed], now: int, remarks: Remarks) -> None:
    readings = {side: feed.read(monitor, side, now) for side, feed in feeds.items()}
    predictions, decided, labelled = feeds["predictions"], readings["predictions"], readings["labels"]
    sampled, whole = (
        sampled_cases(monitor, predictions, decided, labelled, now),
        all(f.whole for f in feeds.values()),
    )
    _describe_reading(monitor, "predictions", predictions, decided, remarks)
    _describe_predictions(monitor, decided, remarks)
    compare_decisions(monitor, predictions, decided, sampled, now, remarks)
    judge_chances(monitor, decided, remarks)
    if "attributes" in feeds:
        _describe_reading(monitor, "attributes", feeds["attributes"], readings["attributes"], remarks)
        _describe_cohorts(monitor, "attributes", readings["attributes"], remarks)
        _describe_attributed(decided, readings["attributes"], whole, remarks)
    _describe_reading(monitor, "labels", feeds["labels"], labelled, remarks)
    values = facts_column(labelled, "value")
    if len(values) and monitor.task != "numeric":
        kinds, counts = np.unique(values, return_counts=True)
        remarks.note(f"labels: {_shares(zip((_class(monitor, k) for k in kinds), counts, strict=True))}")
    _describe_join(monitor, decided, labelled, whole, remarks)
    if advised := list(advice_for(monitor, sampled, decided, labelled)):
        remarks.heading("Keys to consider")
    for advice in advised:
        keys = " and ".join(f"`{key}: {flow(value)}`" for key, value in advice.keys.items())
        (remarks.note if advice.optional else remarks.warn)(f"{keys} in `{advice.side}`: {advice.reason}")
    try_counting(monitor, readings, now if predictions.topic else None, remarks)


def _describe_reading(monitor: Monitor, side: Side, feed: Feed, reading: Reading, remarks: Remarks) -> None:
    remarks.heading(f"{side.capitalize()}: {'all' if feed.whole else 'a sample'} of {feed.name}")
    mapped, filtered, empty, rejected = (
        sum(len(getattr(batch, part)) for batch in reading.batches)
        for part in ("facts", "filtered", "empty", "refusals")
    )
    tally = f"{mapped:,} mapped, {filtered:,} filtered out, {rejected:,} rejected"
    tally += f", {empty:,} with no label yet" if empty else ""
    if mapped:
        remarks.fine(tally)
    elif filtered or rejected:
        remarks.problem(tally)
    else:
        remarks.warn(f"there are no {side} yet")
    for index, row in enumerate(reading.raw_rows[:_EXAMPLES].tolist()):
        raw = (f"{path}={_raw(column, row)!r}" for path, column in reading.raw.items())
        remarks.note(" ".join(raw))
        remarks.note(f"  -> {', '.join(_meaning(monitor, side, reading, index))}")

    by_cause: dict[tuple[str, str], list[Refusal]] = defaultdict(list)
    for refusal in (refusal for batch in reading.batches for refusal in batch.refusals):
        by_cause[refusal.field, refusal.cause].append(refusal)
    say = remarks.warn if feed.topic and rejected <= _TOLERATED * (mapped + rejected) else remarks.problem
    for (field, cause), refusals in sorted(by_cause.items(), key=lambda item: -len(item[1])):
        quoted = Counter(repr(refusal.value) for refusal in refusals if refusal.value is not None)
        examples = f", such as {', '.join(value for value, _ in quoted.most_common(3))}" if quoted else ""
        first = reading.locate(refusals[0].row)
        say(f"{len(refusals):,} rejected: {field} {cause}{examples} (first at {first})")
    source = monitor.input(side)
    times = reading.raw.get(path_of(source.time) or "")
    if (
        source.timezone
        and not (source.zone_of_counts or source.time_format)
        and times
        and _raw(times, 0).isdecimal()
    ):
        remarks.warn("`timezone` is not applied: an epoch count is the same instant in every zone")


def _raw(column: Any, row: int) -> str:
    return str(texts(plain(column[row : row + 1]))[0].as_py())[:60]


def _meaning(monitor: Monitor, side: Side, reading: Reading, index: int) -> Iterable[str]:
    batch = reading.batches[0]
    fact = batch.facts[index : index + 1]
    if monitor.input(side).time:
        yield format_instant(fact.time[0])
    if side == "labels":
        yield f"label {_class(monitor, fact.value[0])}"
        return
    if side == "predictions":
        yield f"version {batch.versions[int(fact.version[0])]}"
        if fact.cell[0] == INELIGIBLE:
            yield "not eligible"
            return
        yield f"predicted {_class(monitor, (fact.score if monitor.task == 'numeric' else fact.predicted)[0])}"
    positions = monitor.cohort_slots.positions(fact.cell)
    for name in monitor.dimensions(side):
        yield f"{name} {monitor.cohort_slots.values[name][positions[name][0]]}"


def _class(monitor: Monitor, value: Any) -> str:
    if value == WITHDRAWN:
        return "withdrawn"
    return (
        f"{value:g}"
        if monitor.task == "numeric"
        else (monitor.classes or ["negative", "positive"])[int(value)]
    )


def _shares(counts: Iterable[tuple[str, Any]]) -> str:
    ranked = sorted(((int(count), name) for name, count in counts if count), key=lambda pair: -pair[0])
    more = f", and {len(ranked) - _LISTED:,} more" if len(ranked) > _LISTED else ""
    return ", ".join(f"{name} {count:,}" for count, name in ranked[:_LISTED]) + more


def _describe_predictions(monitor: Monitor, reading: Reading, remarks: Remarks) -> None:
    cells = facts_column(reading, "cell")
    if not len(cells):
        return
    names = {code: name for batch in reading.batches for code, name in batch.versions.items()}
    codes, counts = np.unique(facts_column(reading, "version"), return_counts=True)
    remarks.note(f"versions: {_shares(zip(map(names.__getitem__, codes.tolist()), counts, strict=True))}")
    if len(names) > limits.LIVE_VERSIONS:
        remarks.problem(f"more than {limits.LIVE_VERSIONS} versions: `predictions.version` is not a version")
    for version in {name for rule in monitor.comparisons for name in (rule.incumbent, rule.challenger)}:
        if version and version not in names.values():
            remarks.warn(f"`comparisons` names version {version!r}, which no prediction has")

    eligible = cells != INELIGIBLE
    if not eligible.all():
        (remarks.note if eligible.any() else remarks.problem)(f"{(~eligible).sum():,} are not eligible")
    if monitor.task != "numeric" and eligible.any():
        classes = np.bincount(facts_column(reading, "predicted")[eligible])
        remarks.note(f"predicted: {_shares((_class(monitor, k), count) for k, count in enumerate(classes))}")
        if np.count_nonzero(classes) == 1:
            remarks.warn("every prediction is the same; check the field and the threshold")
    _describe_cohorts(monitor, "predictions", reading, remarks)


def _describe_cohorts(monitor: Monitor, side: Side, reading: Reading, remarks: Remarks) -> None:
    cells = facts_column(reading, "cell")
    positions = monitor.cohort_slots.positions(cells := cells[cells != INELIGIBLE])
    for name in monitor.dimensions(side) if len(cells) else ():
        values = monitor.cohort_slots.values[name]
        sizes = dict(zip(values, np.bincount(positions[name], minlength=len(values)), strict=True))
        remarks.note(f"{name}: {_shares(sizes.items())}")
        _judge_dimension(monitor, name, sizes, reading, remarks)


def _describe_attributed(decided: Reading, attributes: Reading, whole: bool, remarks: Remarks) -> None:
    ids = np.unique(facts_column(decided, "key"))
    if not len(ids):
        return
    met = int(np.isin(ids, facts_column(attributes, "key")).sum())
    rate = f"{met:,} of {len(ids):,} predicted ids ({met / len(ids):.1%}) have attributes"
    if met >= (1 - _TOLERATED) * len(ids):
        remarks.fine(rate)
    elif whole:
        say = remarks.problem if met < len(ids) / 2 else remarks.warn
        say(f"only {rate}, and the rest are `unknown`; compare the ids in the examples above")
    else:
        remarks.warn(f"{rate} within the sample, so the true rate is higher; raise --sample to see it")


def _judge_dimension(
    monitor: Monitor, name: str, sizes: dict[str, Any], reading: Reading, remarks: Remarks
) -> None:
    dimension = monitor.cohorts[name]
    path = path_of(dimension.source(name)) or ""
    if not any(sizes[value] for value in dimension.declared):
        advice = f"check the field {path} and the values"
        if dimension.side == "predictions" and sizes[UNKNOWN] == sum(sizes.values()):
            advice += ". If it is in other events, such as requests, use `attributes` and `from: attributes`"
        remarks.problem(f"no case is in a declared cohort of {name}; {advice}")
    if sizes[OTHER] and dimension.edges:
        remarks.warn(f"in {sizes[OTHER]:,} cases {path} is no number, so they count as `other`")
    elif sizes[OTHER] and isinstance(dimension.source(name), str):
        words = Counter(texts(plain(reading.raw[path])).take(reading.raw_rows).to_pylist())
        strays = [
            repr(word[:60]) for word, _ in words.most_common() if fold(word) not in monitor.cohort_words[name]
        ]
        if strays:
            remarks.warn(f"{name} has undeclared values, counted as `other`: {', '.join(strays[:_LISTED])}")
    elif sizes[UNKNOWN] > sum(sizes.values()) / 2:
        remarks.warn(f"most cases have no {path}")


def _describe_join(
    monitor: Monitor, decided: Reading, labelled: Reading, whole: bool, remarks: Remarks
) -> None:
    met = join(decided, labelled)
    if not (met.predicted and met.labelled):
        return
    remarks.heading("Join")
    rate = (
        f"{met.joined:,} of {met.labelled:,} labelled ids ({met.joined / met.labelled:.1%}) have a prediction"
    )
    advice = "compare the ids in the examples above"
    if met.joined >= met.labelled / 2:
        remarks.fine(rate)
    elif whole:
        say = remarks.problem if met.joined < _TOLERATED * met.labelled else remarks.warn
        say(f"only {rate}; {advice}, and the periods that the two sides cover")
    else:
        remarks.warn(f"{rate} within the sample, so the true rate is higher; {advice}, or raise --sample")
    remarks.note(
        f"{met.joined:,} of {met.predicted:,} predicted ids ({met.joined / met.predicted:.1%}) have a label"
    )
    if met.joined and monitor.timed and monitor.labels.time:
        remarks.note(met.describe_delays())
        if (late := np.mean(met.delays > monitor.maturity_us)) > _TOLERATED:
            remarks.warn(
                f"{late:.0%} of the labels came after `maturity` ({monitor.maturity}); consider raising it"
            )
        if (early := np.mean(met.delays < 0)) > _TOLERATED:
            remarks.warn(
                f"{early:.0%} of the labels are dated before their prediction; check `time` and `timezone`"
            )
