"""The counting rules, written the slow and obvious way. It shares no code with the product."""

from collections import Counter, defaultdict
from typing import NamedTuple

SILENT, DISPUTED = -1, -2


class Prediction(NamedTuple):
    id: str
    version: str
    time: int
    predicted: int
    score: float
    cohort: tuple  # a position in each dimension, or None if the case is not eligible


class Label(NamedTuple):
    id: str
    time: int
    value: float | None  # None withdraws


class Attributes(NamedTuple):
    id: str
    time: int
    cohort: tuple  # a position in each dimension, or None where it has no value


class Counted(NamedTuple):
    cases: Counter  # by version, bucket, cohort, predicted and label
    pairs: Counter  # by both versions, bucket, cohort, both predictions and label
    intake: Counter


def count(predictions, labels, *, maturity, retention, bucket, compared, shadow_delay, attributes=()):
    intake = Counter(predictions=len(predictions), labels=len(labels), attributes=len(attributes))
    intake["duplicates"] = sum(len(side) - len(set(side)) for side in (predictions, labels, attributes))
    said = defaultdict(lambda: defaultdict(set))  # by id and dimension: times and positions
    for event in set(attributes):
        for dimension, position in enumerate(event.cohort):
            if position is not None:
                said[event.id][dimension].add((event.time, position))
    for event in set(attributes):
        firsts = {dimension: min(values)[1] for dimension, values in said[event.id].items()}
        intake["conflicts"] += any(
            event.cohort[dimension] not in (None, firsts[dimension]) for dimension in firsts
        )
    candidates, histories = defaultdict(lambda: defaultdict(list)), defaultdict(lambda: defaultdict(set))
    for prediction in set(predictions):
        candidates[prediction.id][prediction.version].append(prediction)
    for label in set(labels):
        histories[label.id][label.time].add(label.value)

    cases, pairs, decided = Counter(), Counter(), defaultdict(list)
    for id_, by_version in candidates.items():
        winners = [min(rivals, key=_rank) for rivals in by_version.values()]
        intake["conflicts"] += sum(len(rivals) - 1 for rivals in by_version.values())
        decided[id_] = [winner.time for winner in winners]
        eligible = [winner for winner in winners if winner.cohort is not None]
        intake["ineligible"] += len(winners) - len(eligible)
        for case in eligible:
            label = _label(histories.get(id_, {}), case.time + retention)
            start = case.time // bucket * bucket
            positions = dict(enumerate(case.cohort))
            for dimension, values in said[id_].items():
                if in_time := [value for value in values if value[0] <= case.time + retention]:
                    positions[dimension] = min(in_time)[1]
            for cohort in [(), *positions.items()]:
                cases[case.version, start, cohort, case.predicted, label] += 1
                for other in eligible:
                    named = {case.version, other.version} in compared
                    if other is not case and (named or abs(case.time - other.time) <= shadow_delay):
                        pairs[
                            case.version, other.version, start, cohort, case.predicted, other.predicted, label
                        ] += 1

    for id_, history in histories.items():
        agreed = [next(iter(history[time])) for time in sorted(history) if len(history[time]) == 1]
        intake["corrections"] += sum(agreed[i] != agreed[i - 1] for i in range(1, len(agreed)))
        for time, values in history.items():
            intake["conflicts"] += len(values) - 1
            if not any(time <= decision + retention for decision in decided[id_]):
                intake["orphan_labels"] += len(values)
            elif all(time > decision + maturity for decision in decided[id_]):
                intake["late_labels"] += len(values)
    return Counted(cases, pairs, +intake)


def _rank(prediction):
    return (
        prediction.time,
        prediction.predicted,
        prediction.score,
        prediction.cohort is None,
        prediction.cohort,
    )


def _label(history, deadline):
    times = [time for time in history if time <= deadline]
    if not times:
        return SILENT
    values = history[max(times)]
    if len(values) > 1:
        return DISPUTED
    (value,) = values
    return SILENT if value is None else int(value)
