"""A commented monitor file, from guesses about a sample."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath

import numpy as np

from cohortwatch.errors import BadInput
from cohortwatch.instants import DAY, HOUR, MINUTE, SECOND, format_duration
from cohortwatch.mapping.events import paths
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.metrics import SCORE_DISTRIBUTION, catalogue
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.audit.by_rows import HEADLINE_METRIC
from cohortwatch_streams.files.spelling import settle
from cohortwatch_streams.onboarding.feeds import Feed, Reading
from cohortwatch_streams.onboarding.fields import Fields
from cohortwatch_streams.onboarding.flow import Entry, Section, flow, lines_of
from cohortwatch_streams.onboarding.guesses import Guesses, Told
from cohortwatch_streams.onboarding.joins import Join, join, roughly
from cohortwatch_streams.onboarding.repeats import FEW, MANY, id_name, repeated_labels, repeated_predictions
from cohortwatch_streams.onboarding.sampled import sampled_cases
from cohortwatch_streams.onboarding.situations import Advice, advice_for
from cohortwatch_streams.render.table import printable

_UNOBSERVED_MATURITY = "30d"
_LEAST_RETENTION = 60 * DAY
_FEWEST_BUCKETS = 10


def draft(feeds: Mapping[Side, Feed], told: Told, now: int) -> str:
    predictions, labels = feeds["predictions"], feeds["labels"]
    decided = Fields(predictions, now)
    labelled = decided if labels is predictions else Fields(labels, now)
    requests = feeds.get("attributes") or (predictions if decided.has_requests else None)
    described = Fields(requests, now, "request") if requests else None
    guesses = Guesses(decided, labelled, described, told)
    timed = "time" in guesses.predictions
    top = {
        "name": Entry(told.name or _name(predictions)),
        "owner": Entry("unassigned", "CHECK: who is paged"),
        **({"maturity": Entry(told.maturity or _UNOBSERVED_MATURITY)} if timed else {}),
        **guesses.top,
    }
    sides: dict[Side, tuple[Section, Fields]] = {
        "predictions": (guesses.predictions, decided),
        "labels": (guesses.labels, labelled),
    }
    if described and any(entry.active and "from" in entry.value for entry in guesses.cohorts.values()):
        sides["attributes"] = guesses.attributes, described

    def text(*preamble: str) -> str:
        blocks = ["\n".join(f"# {printable(line)}" for line in preamble), lines_of(top, "")]
        blocks += [f"{side}:\n{lines_of(section, '  ')}" for side, (section, _) in sides.items()]
        if "attributes" not in sides and any("from" in entry.value for entry in guesses.cohorts.values()):
            blocks.append(
                f"# attributes:  # for a cohort `from: attributes`\n{lines_of(guesses.attributes, '#   ')}"
            )
        if not guesses.cohorts:
            blocks.append(
                "# CHECK: no field looks like a cohort. If another input has one, use --attributes."
            )
        else:
            mark = "" if any(entry.active for entry in guesses.cohorts.values()) else "# "
            note = "# Keep the groups that you would act on: each one widens every interval a little."
            blocks.append(f"{note}\n{mark}cohorts:\n{lines_of(guesses.cohorts, '  ')}")
        return "\n\n".join(blocks) + "\n"

    for side, (section, fields) in sides.items():
        if told.time_format and "time" in section and not section["time"].value.startswith("$"):
            section["time_format"] = Entry(told.time_format)
        _write_spellings(parse_monitor(text()), side, section, fields)

    monitor = parse_monitor(text())
    readings = predictions.read(monitor, "predictions", now), labels.read(monitor, "labels", now)
    if not told.id and _rows_are_cases(
        monitor, *readings, one_file=labels is predictions and not labels.topic and len(sides) == 2
    ):
        comment = "CHECK: it recurs, so each row is taken as a case; is `version` missing?"
        guesses.predictions["id"] = Entry(monitor.predictions.id, comment, active=False)
        monitor = parse_monitor(text())
        readings = predictions.read(monitor, "predictions", now), labels.read(monitor, "labels", now)

    for advice in advice_for(monitor, sampled_cases(monitor, predictions, *readings, now), *readings):
        _follow(advice, sides[advice.side][0], guesses.cohorts, told)
    monitor, met = parse_monitor(text()), join(*readings)
    within = "" if predictions.whole and labels.whole else " within the sample"
    sources = " and ".join(dict.fromkeys(feed.name for feed in feeds.values()))
    preamble = [
        f"Drafted by `cohortwatch init` from {sources}.",
        "Look over each line marked CHECK, then try it with `cohortwatch check`.",
        f"{met.joined:,} of {met.labelled:,} labelled ids found a prediction{within}.",
    ]
    if timed and met.joined and monitor.labels.time:
        preamble.append(f"{met.describe_delays().capitalize()}. Slower ones may not have come yet.")
    if timed and not told.maturity:
        top |= _durations(monitor, met)
    if monitor.task == "binary" and monitor.predictions.score:
        guesses.predictions |= _direction(monitor, met)
    document = text(*preamble) + "".join(f"\n{block}" for block in _rules(monitor, guesses))
    parse_monitor(document)
    return document


def _follow(advice: Advice, section: Section, cohorts: Section, told: Told) -> None:
    for place, (key, value) in enumerate(advice.keys.items()):
        section[key] = Entry(value, "" if place else f"CHECK: {advice.reason}", advice.sure)
        # Such a field says what was done with a case, and not whose it is.
        used = {*value} if isinstance(value, dict) else {value} if key == "observed_chance" else set()
        for name, entry in cohorts.items():
            if entry.value.get("field", name) in used - {*told.by}:
                cohorts[name] = entry._replace(active=False)


def _rows_are_cases(monitor: Monitor, decided: Reading, labelled: Reading, *, one_file: bool) -> bool:
    """Whether the guessed id names something that recurs. Only one file can do without an id."""
    if monitor.predictions.envelope == "debezium":  # whose rows recur as they change
        return False
    repeats = repeated_predictions(decided)
    if one_file:
        return max(repeats.share, repeated_labels(labelled).share) > FEW
    if repeats.share > MANY:
        raise BadInput(
            f"{repeats.conflicts:,} of {repeats.events:,} predictions repeat the {id_name(monitor)} of "
            "another; name the fields that are unique to a case with --id, or the version with --version"
        )
    return False


def _durations(monitor: Monitor, met: Join) -> Section:
    def maturity(duration: str, basis: str) -> Section:
        return {"maturity": Entry(duration, f"CHECK: how long a label has to arrive; {basis}")}

    if not met.joined:
        return maturity(_UNOBSERVED_MATURITY, "the sample shows no delays")
    if monitor.labels.time:
        return maturity(roughly(max(met.delay(0.99), SECOND)), "covers 99% of those seen")
    # The usual bucket and retention follow from maturity, which here says little about the traffic.
    span = int(np.ptp(met.decided))
    bucket = next((size for size in (DAY, HOUR, MINUTE) if _FEWEST_BUCKETS * size <= span), SECOND)
    wait = met.apparent_wait()
    basis = "younger cases are labelled less often" if wait else "in this sample, no time at all"
    return maturity(roughly(wait), basis) | {
        "retention": Entry(roughly(max(2 * wait, _LEAST_RETENTION))),
        "bucket": Entry(format_duration(bucket)),
    }


def _direction(monitor: Monitor, met: Join) -> Section:
    """Which class a high score points to. Where the labels cannot tell, it is usually class 1."""
    direction = met.score_direction()
    if direction < 0:
        return {"score_for": Entry("negative", "CHECK: negatives score higher, so a low score is positive")}
    one_means = monitor.label_words.get("1")
    if direction == 0 and one_means != 1:
        return {"score_for": Entry("negative", "CHECK: if a low score is positive", active=one_means == 0)}
    return {}


def _write_spellings(monitor: Monitor, side: Side, section: Section, fields: Fields) -> None:
    """A worker sees no whole column, so what only a column can tell is written into the file."""
    columns = {path: fields.columns[path] for path in paths(monitor, side) if path in fields.columns}
    try:
        source = settle(monitor, side, columns).input(side)
    except BadInput as error:
        raise BadInput(str(error).replace("set `time_format` to", "give --time-format")) from None
    if source.time_format:
        section["time_format"] = Entry(source.time_format)
    if source.decimal == ",":
        section["decimal"] = Entry(source.decimal)


def _rules(monitor: Monitor, guesses: Guesses) -> Iterator[str]:
    metric = HEADLINE_METRIC[monitor.task]
    if monitor.timed:
        changes = f"changes:  # a cohort has become worse than its own past\n  - {{metric: {metric}}}\n"
        if SCORE_DISTRIBUTION.name in catalogue(monitor):
            changes += f"  - {{metric: {SCORE_DISTRIBUTION.name}}}  # or its scores have shifted\n"
        yield changes
    limit = "min: 0.9" if monitor.task == "multiclass" else "max: 0.1"
    yield f"# budgets:  # a limit overall and in every cohort\n#   - {{metric: {metric}, {limit}}}\n"
    for name in list(monitor.cohorts)[:1]:
        gap = flow({"metric": metric, "across": name, "max": 0.05})
        yield f"# gaps:  # a limit on the difference between cohorts\n#   - {gap}\n"
    if len(guesses.versions) == 2:
        incumbent, challenger = sorted(guesses.versions)
        rule = flow({"incumbent": incumbent, "challenger": challenger, "metric": metric, "tolerance": 0.01})
        yield f"# comparisons:  # for `cohortwatch gate`; add `design: split` for a canary\n#   - {rule}\n"


def _name(feed: Feed) -> str:
    stem = feed.topic or PurePath(feed.name).name.partition(".")[0]
    words = [word for word in re.findall("[A-Za-z0-9]+", stem) if not word.lower().startswith("prediction")]
    return "-".join(words)[:60] or "my-model"
