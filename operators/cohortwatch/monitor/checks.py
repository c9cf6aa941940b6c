"""What must hold between the keys of a monitor file."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

from cohortwatch import limits
from cohortwatch.errors import BadInput
from cohortwatch.instants import DAY, SECOND, format_duration, parse_duration
from cohortwatch.monitor.inputs import EPOCH_UNITS, Field, Input, Side, Source, path_of
from cohortwatch.monitor.rule_checks import check_rules
from cohortwatch.monitor.shape import nearest, problem
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import STANDARD, fold, listed

_NAME_CHARACTERS = "may hold only A to Z, a to z, digits and, after the first, dots, dashes and underscores"
_SPECIAL_PATH = re.compile(r"\$(?:key|timestamp|(?:key|header|message)\..+)")


def check_monitor(monitor: Monitor) -> None:
    # The name becomes part of topic names, Redis keys and URLs.
    _need(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", monitor.name), "name", _NAME_CHARACTERS)
    _check_durations(monitor)
    _check_attributes(monitor)
    for side in monitor.sides:
        _check_id(monitor, side)
        _check_input(monitor, side)
    _check_task(monitor)
    _check_decision(monitor)
    _check_default(monitor)
    _check_design(monitor)
    _check_cohorts(monitor)
    check_rules(monitor)
    for index, rule in enumerate(monitor.comparisons):
        path = f"comparisons[{index}]"
        _need(monitor.predictions.version, path, "needs `predictions.version`")
        _need(
            monitor.predictions.id or rule.design == "split", path, "pairs cases by `predictions.id`; map it"
        )


def _need(condition: object, path: str, cause: str) -> None:
    if not condition:
        raise problem(path, cause)


def _need_distinct(words: Sequence[str], path: str) -> None:
    seen: dict[str, str] = {}
    for word in words:
        _need(fold(word), path, "has an empty value")
        _need(fold(word) not in seen, path, f"{word!r} is the same value as {seen.get(fold(word))!r}")
        seen[fold(word)] = word


def _check_durations(monitor: Monitor) -> None:
    for key in ("maturity", "retention", "bucket"):
        if (text := getattr(monitor, key)) is not None:
            try:
                duration = parse_duration(text)
            except BadInput as error:
                raise problem(key, str(error)) from None
            _need(duration <= limits.DURATION, key, f"may be at most {format_duration(limits.DURATION)}")
            _need(monitor.timed, key, "needs `maturity`")
    if monitor.timed:
        _need(monitor.predictions.time, "maturity", "needs `predictions.time`, the time of each decision")
    else:
        timed = any(monitor.input(side).time for side in monitor.sides)
        _need(not timed, "maturity", "is required with `time`: how long a label takes to arrive, such as 30d")
    _need(monitor.retention_us >= monitor.maturity_us, "retention", "must be at least `maturity`")
    bucket = monitor.bucket_us
    fits = bucket and bucket % SECOND == 0 and DAY % bucket == 0
    _need(fits, "bucket", "must be whole seconds and divide a day, such as 10s, 15m, 6h or 1d")


def _check_attributes(monitor: Monitor) -> None:
    source = monitor.attributes
    used = "attributes" in monitor.sides
    _need(used or source == Input(), "attributes", "is read by no cohort; give one `from: attributes`")
    _need(
        source.positive is source.negative is None, "attributes", "has no outcome to be positive or negative"
    )


def _check_id(monitor: Monitor, side: Side) -> None:
    source, fields, path = monitor.input(side), monitor.id_fields(side), f"{side}.id"
    _need(source.id != [], path, "lists no field")
    if source.topic or source.id or side == "attributes":
        _need(monitor.predictions.id, "predictions.id", "is required to join the inputs")
    for field in fields:
        _check_field(field, path)
    _need(not fields or any(map(path_of, fields)), path, "cannot be a constant")
    wanted = len(monitor.id_fields("predictions"))
    _need(
        len(fields) == wanted, path, f"needs as many fields as `predictions.id`, {wanted}, in the same order"
    )


def _check_input(monitor: Monitor, side: Side) -> None:
    source = monitor.input(side)
    for key in ("time", "version", "score", "prediction", "label", "observed_chance", "weight", "cluster"):
        _check_field(getattr(source, key, None), f"{side}.{key}")
    for key in ("where", "eligible", "served", "observed"):
        conditions = getattr(source, key, {})
        for path, allowed in conditions.items() if isinstance(conditions, dict) else ():
            _check_field(path, f"{side}.{key}")
            _need(listed(allowed), f"{side}.{key}.{path}", "lists no value, so nothing would pass")
    if source.topic:
        legal = re.fullmatch(r"[A-Za-z0-9._-]{1,249}", source.topic)
        _need(legal, f"{side}.topic", _NAME_CHARACTERS)
    _check_times(source, side)
    positive, negative = listed(source.positive), listed(source.negative)
    if positive or negative:
        _need(monitor.task == "binary", f"{side}.positive", "is only for a yes-or-no outcome")
        _need(positive and negative, side, "name both `positive` and `negative`; any other word is rejected")
        both = {*map(fold, positive)} & {*map(fold, negative)}
        _need(not both, side, f"{min(both, default='')!r} is both `positive` and `negative`")


def _check_field(field: Field | None, path: str) -> None:
    if isinstance(field, Source):
        _need((field.field is None) != (field.value is None), path, "needs either `field` or `value`")
        _need(field.field or not field.map, path, "has a `map`, which needs `field`")
        _need(len(field.translations) == len(field.map), f"{path}.map", "has two spellings of one value")
    name = path_of(field) or ""
    if re.match(r"\$(?:\.|key|header|timestamp|message|row|withdrawn)", name):
        special = "a dotted path, $key, $key.PATH, $header.NAME, $timestamp or $message.PATH"
        _need(_SPECIAL_PATH.fullmatch(name), path, f"{name!r} is not {special}")


def _check_times(source: Input, side: Side) -> None:
    _need(source.time or not (source.time_format or source.timezone), f"{side}.time", "is not mapped")
    if source.timezone:
        try:
            ZoneInfo(source.timezone)
        except (KeyError, ValueError, OSError):
            cause = f"{source.timezone!r} is not a zone such as Europe/Paris"
            raise problem(f"{side}.timezone", cause) from None
    if (pattern := source.time_format) and pattern not in EPOCH_UNITS:
        day = datetime(2001, 11, 23, tzinfo=UTC)
        try:
            gives_a_date = datetime.strptime(day.strftime(pattern), pattern).date() == day.date()  # noqa: DTZ007
        except (ValueError, re.error):
            gives_a_date = False
        units = ", ".join(EPOCH_UNITS)
        cause = f"is neither a strptime pattern with a whole date, such as '%d/%m/%Y', nor one of {units}"
        _need(gives_a_date, f"{side}.time_format", cause)


def _check_task(monitor: Monitor) -> None:
    if monitor.classes:
        numeric = monitor.error_cap or monitor.labels.range
        _need(not numeric, "classes", "cannot go with `error_cap` or `labels.range`, which are for numbers")
        _need(len(monitor.classes) > 1, "classes", "needs at least two")
        _need_distinct(monitor.classes, "classes")
    if monitor.labels.range:
        low, high = monitor.labels.range
        _need(0 < high - low < math.inf, "labels.range", "must be [lowest, highest]")


def _check_decision(monitor: Monitor) -> None:
    source = monitor.predictions
    has_threshold = source.threshold is not None or bool(source.thresholds)
    yes_or_no_score = monitor.task == "binary" and source.score
    _need(
        yes_or_no_score or source.score_for == "positive",
        "predictions.score_for",
        "needs a yes-or-no `score`",
    )
    _need(source.version or not source.thresholds, "predictions.thresholds", "needs `version`")
    if monitor.task == "binary" and source.prediction is None:
        _need(source.score, "predictions", "needs `score` with `threshold`, or `prediction`")
        _need(has_threshold, "predictions.threshold", "is required with `score`")
        _need(source.positive is None, "predictions.positive", "needs `prediction`")
        return
    _need(yes_or_no_score or not has_threshold, "predictions.threshold", "is only for a yes-or-no `score`")
    if monitor.task == "multiclass":
        _need(source.prediction or source.score, "predictions.prediction", "is required with `classes`")
    elif monitor.task == "numeric":
        _need(
            not (source.score and source.prediction), "predictions", "takes `score` or `prediction`, not both"
        )
        mapped = source.score or source.prediction
        _need(mapped or not monitor.error_cap, "predictions.prediction", "is required with `error_cap`")
    elif source.positive is None:
        reversed_words = any(STANDARD.get(word, kind) != kind for word, kind in monitor.label_words.items())
        cause = "needs its own `positive` and `negative`, since the labels give 0 or 1 an unusual meaning"
        _need(not reversed_words, "predictions", cause)


def _check_default(monitor: Monitor) -> None:
    labels = monitor.labels
    try:
        default = monitor.default_label
    except KeyError:
        raise problem(
            "labels.default", f"is not a label; {nearest(labels.default or '', monitor.label_words)}"
        ) from None
    except ValueError:
        default = math.nan
    if default is not None:
        low, high = labels.range or (-math.inf, math.inf)
        within = math.isfinite(default) and low <= default <= high
        _need(within, "labels.default", "must be a number, and within `range` if there is one")
        cause = "needs `labels.time`, without which a dead label feed would look like silence"
        _need(labels.time or not (monitor.timed and labels.topic), "labels.default", cause)


def _check_design(monitor: Monitor) -> None:
    source = monitor.predictions
    if source.observed in ("flagged", "unflagged"):
        _need(
            monitor.task == "binary", "predictions.observed", "names flags, so it needs a yes-or-no outcome"
        )
        cause = "must say which cases were drawn, as in `{reviewed: true}`, to go with `observed_chance`"
        _need(not source.observed_chance, "predictions.observed", cause)
    _need(source.version or not source.served, "predictions.served", "needs `version`")
    _need(source.weight or not source.weight_cap, "predictions.weight_cap", "needs `weight`")
    if source.weight:
        _need(monitor.task == "binary", "predictions.weight", "is only for a yes-or-no outcome")
        cause = "is required with `weight`: the most that one case can weigh, such as the 99th percentile"
        _need(source.weight_cap and math.isfinite(source.weight_cap), "predictions.weight_cap", cause)
    _need(source.cluster is None or path_of(source.cluster), "predictions.cluster", "cannot be a constant")


def _check_cohorts(monitor: Monitor) -> None:
    for name, dimension in monitor.cohorts.items():
        path = f"cohorts.{name}"
        _need(name.strip(), "cohorts", "has an empty name")
        _check_field(dimension.source(name), f"{path}.field")
        _need(bool(dimension.values) != bool(dimension.edges), path, "needs either `values` or `edges`")
        _need(all(a < b for a, b in pairwise(dimension.edges)), f"{path}.edges", "must ascend")
        if dimension.names:
            one_more = dimension.edges and len(dimension.names) == len(dimension.edges) + 1
            _need(one_more, f"{path}.names", "needs one name more than there are `edges`")
        _need_distinct(dimension.declared, path)
    seen = set()
    for index, names in enumerate(monitor.intersections):
        path = f"intersections[{index}]"
        for name in names:
            if name not in monitor.cohorts:
                raise problem(path, f"{name!r} is not in `cohorts`; {nearest(name, monitor.cohorts)}")
        _need(len(set(names)) == len(names) > 1, path, "needs two or more different cohort names")
        _need(frozenset(names) not in seen, path, "is listed twice")
        seen.add(frozenset(names))
    slots = monitor.cohort_slots
    _need(slots.size <= limits.COHORTS, "cohorts", f"makes more than {limits.COHORTS:,} cohorts")
    cause = f"the numbers of values multiply to more than {limits.COHORT_COMBINATIONS:,}; use two monitors"
    _need(slots.combinations <= limits.COHORT_COMBINATIONS, "cohorts", cause)
