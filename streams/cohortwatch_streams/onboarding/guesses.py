"""Which field plays which role in a monitor. What the user has said is never second-guessed."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from cohortwatch.errors import BadInput
from cohortwatch.monitor.shape import nearest
from cohortwatch.monitor.words import NO, STANDARD, YES, fold
from cohortwatch_streams.onboarding.cohorts import cohort_entries
from cohortwatch_streams.onboarding.fields import Fields, Profile, hint
from cohortwatch_streams.onboarding.flow import Entry, Section
from cohortwatch_streams.onboarding.ids import id_merit, shared_id


@dataclass(frozen=True)
class Told:
    """The options of `init`."""

    id: list[str] = field(default_factory=list)
    label_id: list[str] = field(default_factory=list)
    attribute_id: list[str] = field(default_factory=list)
    time: str | None = None
    label_time: str | None = None
    time_format: str | None = None
    version: str | None = None
    score: str | None = None
    threshold: float | None = None
    prediction: str | None = None
    label: str | None = None
    positive: list[str] = field(default_factory=list)
    by: list[str] = field(default_factory=list)
    maturity: str | None = None
    name: str | None = None


_MOST_LISTED = 12


class Guesses:
    """Fills `top`, `predictions`, `labels`, `attributes` and `cohorts`. One table is both sides at once."""

    def __init__(self, decided: Fields, labelled: Fields, described: Fields | None, told: Told) -> None:
        self._decided, self._labelled, self._described, self._told = decided, labelled, described, told
        self.top: Section = {}
        self.predictions, self.labels = _wrapping(decided), _wrapping(labelled)
        self.attributes = _wrapping(described) if described else {}
        self.versions: list[str] = []
        decided.taken |= {
            *filter(None, (told.time, told.version, told.score, told.prediction)),
            *told.by,
        }
        labelled.taken |= {*filter(None, (told.label_time, told.label))}
        self._ids()
        self._times()
        self._version()
        self._outcome()
        self.cohorts = cohort_entries(decided, labelled, described, told.by)

    def _pick(
        self,
        fields: Fields,
        key: str,
        told: str | None,
        merit: Callable[[Profile], float],
        *,
        labels: bool = False,
    ) -> Profile | None:
        found = [fields.named(told)] if told else fields.ranked(merit)
        for name in () if told else fields.repeated:
            if hint(name, key) > (found[0].hint(key) if found else 0):
                raise BadInput(
                    f"several columns are named {name!r}; rename one, or name another with --{key}"
                )
        if not found:
            return None
        fields.taken.add(found[0].path)
        others = ", ".join(one.path for one in found[1:4] if one.path not in ("$timestamp", "$key"))
        (self.labels if labels else self.predictions)[key] = Entry(
            found[0].path, others and f"CHECK: or {others}"
        )
        return found[0]

    def _ids(self) -> None:
        told, decided, labelled = self._told, self._decided, self._labelled
        own = [decided.named(path).path for path in told.id]
        if decided is not labelled:
            own, theirs = shared_id(decided, labelled, own, told.label_id, "--label-id")
            _take_id(labelled, self.labels, theirs)
        elif not own:
            found = self._pick(decided, "id", None, lambda one: id_merit(one) * bool(one.hint("id")))
            own = [found.path] if found else []
        if self._described:
            own, theirs = shared_id(decided, self._described, own, told.attribute_id, "--attribute-id")
            _take_id(self._described, self.attributes, theirs)
        if own and "id" not in self.predictions:
            _take_id(decided, self.predictions, own)

    def _times(self) -> None:
        def merit(role: str) -> Callable[[Profile], float]:
            return lambda one: one.is_time * (0.1 if one.path == "$timestamp" else 0.2 + one.hint(role))

        decided, labelled, told = self._decided, self._labelled, self._told
        of_decision = merit("time")

        def as_decided(one: Profile) -> float:
            """Every decision has a time, which a date of birth or of some later event need not."""
            nearly_all = one.filled >= 0.95 * len(one.column)
            return nearly_all * (1 + one.complete) * of_decision(one) / (1 + 9 * one.hint("label_time"))

        if not (decision := self._pick(decided, "time", told.time, as_decided)):
            return
        # Any other date among attributes is as likely to be one of birth.
        if self._described and self._described.has(decision.path):
            self.attributes["time"] = Entry(decision.path)
        of_label = merit("label_time")
        shared = decided is labelled
        self._pick(
            labelled,
            "time",
            told.label_time,
            lambda one: of_label(one) * (one.hint("label_time") if shared else 1),
            labels=True,
        )
        if "time" not in self.labels and labelled.feed.topic:
            self.labels["time"] = Entry("$timestamp")

    def _version(self) -> None:
        def merit(one: Profile) -> float:
            return one.few * one.hint("version") * (not one.fractional or one.hint("score") == 0)

        if found := self._pick(self._decided, "version", self._told.version, merit):
            self.versions = [word for word, _ in found.counts.most_common(2)]
        else:
            self.predictions["version"] = Entry("FIELD", "keeps each model version's cases apart", False)

    def _outcome(self) -> None:
        told, label = self._told, self._label()
        numeric = not label.yes_or_no and label.numbers is not None and (label.fractional or not label.few)

        def as_prediction(one: Profile) -> float:
            if numeric:
                return (one.numbers is not None) * (one.hint("prediction") + one.hint("score"))
            if not one.few or one.fractional:
                return 0
            alike = not one.yes_or_no and len(one.classes) > 1 and one.classes.keys() <= label.classes.keys()
            # Among many columns of small numbers, some have the labels' values by chance.
            return alike * (1 if one.numbers is None else 0.1) + one.hint("prediction")

        by_score = not told.prediction and (told.score or told.threshold is not None)
        prediction = (
            None if by_score else self._pick(self._decided, "prediction", told.prediction, as_prediction)
        )
        several = prediction and len(label.classes) > 2 and not (told.positive or label.yes_or_no)
        if prediction is None or not (numeric or several):
            self._score(needed=prediction is None, numeric=numeric)

        if numeric and label.numbers is not None:
            cap = float(f"{np.ptp(label.numbers) or 1:.2g}")
            self.top["error_cap"] = Entry(
                cap, "CHECK: a larger error counts as this; it is the labels' range"
            )
        elif prediction and several:
            self.top["classes"] = Entry(sorted((prediction.classes | label.classes).values()))
        else:
            self._words(label, prediction)

    def _label(self) -> Profile:
        labelled, told = self._labelled, self._told
        shared = self._decided is labelled

        def merit(one: Profile) -> float:
            if one.is_time or one.path.startswith("$") or not (one.few or one.numbers is not None):
                return 0
            if shared and (one.hint("prediction") or one.hint("score")):
                return 0
            return (
                one.hint("label") * (2 if one.few else 1)
                + 0.5 * one.yes_or_no
                + 0.1 * (one.few and not shared)
            )

        if not told.label:
            _ask_if_tied(labelled, "label", merit)
        label = self._pick(labelled, "label", told.label, merit, labels=True)
        unused = (one for path, one in labelled.profiles.items() if path not in labelled.taken)
        if label is None and not shared and all(one.is_time or one.path.startswith("$") for one in unused):
            self.labels["label"] = Entry({"value": 1}, "CHECK: with no other field, to be listed is positive")
            return Profile("label", pa.array(["1"]), labelled.source, 0)
        if label is None:
            raise BadInput(
                f"no field looks like the label; name it with --label: {', '.join(labelled.profiles)}"
            )
        return label

    def _score(self, *, needed: bool, numeric: bool) -> None:
        """Beside a logged decision, a score is taken only if that cannot cost an event."""
        decided, told = self._decided, self._told

        def merit(one: Profile) -> float:
            probability = one.fractional and one.within_0_and_1
            if not needed:
                return (probability and one.complete and not one.is_chance) * one.hint("score")
            likely = (one.numbers is not None) * one.hint("score") + 0.3 * probability
            return likely / 10 if one.is_chance else likely

        if not told.score:
            if needed or told.threshold is not None:
                # One probability for each class: to take either would be to guess which class is positive.
                _ask_if_tied(decided, "score", merit)
            elif len(decided.ranked(merit)) > 1:
                return
        score = self._pick(decided, "score", told.score, merit)
        if score is None and (needed or told.threshold is not None):
            raise BadInput(
                "no field looks like the model's output; name it with --score or --prediction: "
                + ", ".join(decided.profiles)
            )
        if score is None or numeric:
            return
        if told.threshold is not None:
            self.predictions["threshold"] = Entry(told.threshold)
        elif needed and score.within_0_and_1:
            self.predictions["threshold"] = Entry(0.5, "CHECK: use the threshold that production uses")
        elif needed:
            span = (
                "" if score.numbers is None else f" from {score.numbers.min():g} to {score.numbers.max():g}"
            )
            raise BadInput(
                f"{score.path} holds values{span}, so it is no probability and 0.5 means nothing; "
                "give the threshold that production uses with --threshold"
            )

    def _words(self, label: Profile, prediction: Profile | None) -> None:
        """Which class is positive comes from the user or from yes-or-no spellings, never from frequencies."""
        positive = {fold(word): word for word in self._told.positive}
        seen = label.classes | (prediction.classes if prediction else {})
        for word, spelling in positive.items():
            if word not in seen and word not in STANDARD:
                raise BadInput(
                    f"--positive {spelling!r} is not in the sample; {nearest(spelling, seen.values())}"
                )
        for spellings in (YES, NO):
            if positive.keys() & spellings:
                positive |= {word: seen[word] for word in spellings & seen.keys()}
        for one, section in ((label, self.labels), (prediction, self.predictions)):
            if one is None:
                continue
            named = [positive[word] for word in positive if word in one.classes]
            if one.yes_or_no and not positive.keys() & NO:
                section["positive"] = Entry(
                    1, "1, true and yes are positive; name both classes to change that", False
                )
                continue
            rest = [spelling for word, spelling in one.classes.items() if word not in positive]
            if named and one is label and not rest and not positive.keys() & NO:
                rest = ["0"]  # only positives are reported
            if not (named and rest):
                values = ", ".join(map(repr, list(one.classes.values())[:10]))
                raise BadInput(f"{one.path} holds {values}; say which of them is positive with --positive")
            section["positive"] = Entry(named)
            section["negative"] = Entry(rest, "any other word is rejected")


def _ask_if_tied(fields: Fields, role: str, merit: Callable[[Profile], float]) -> None:
    ranked = fields.ranked(merit)
    tied = [repr(one.path) for one in ranked if merit(one) == merit(ranked[0])]
    if len(tied) > 1:
        raise BadInput(f"the {role} may be {' or '.join(tied[:_MOST_LISTED])}; name it with --{role}")


def _take_id(fields: Fields, section: Section, paths: list[str]) -> None:
    # A date that is part of the id may be the time as well.
    fields.taken |= {path for path in paths if len(paths) == 1 or not fields.profiles[path].is_time}
    section["id"] = Entry(paths[0] if len(paths) == 1 else paths)


def _wrapping(fields: Fields) -> Section:
    source = fields.source
    section = {"topic": Entry(fields.feed.topic or "TOPIC", "for `worker`", bool(fields.feed.topic))}
    section |= {"format": Entry(source.format)} if source.format != "json" else {}
    section |= {key: Entry(value) for key in ("envelope", "each") if (value := getattr(source, key))}
    if source.where:
        section["where"] = Entry(source.where, "CHECK: the sample holds other types too")
    return section
