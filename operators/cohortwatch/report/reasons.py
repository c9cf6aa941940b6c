"""Why a comparison has its verdict, in sentences."""

from collections.abc import Iterator

import numpy as np

from cohortwatch.comparison.evidence import Evidence
from cohortwatch.comparison.matches import Match
from cohortwatch.comparison.verdicts import Judgement
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.rules import ComparisonRule
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Gain
from cohortwatch.report.words import cohort_name, listing, margin, place, plural, signed_range

_MOST_REASONS = 8


def reasons_for(
    rule: ComparisonRule,
    match: Match,
    metric: Metric,
    evidence: Evidence,
    judgement: Judgement,
    gains: dict[int, Gain],
) -> Iterator[str]:
    def shown(gain: Gain) -> str:
        bounds = signed_range(metric, gain.worst_lower or 0, gain.worst_upper or 0)
        return f"gain in {metric.title} {bounds}, on {plural(gain.denominator, 'case')}"

    beyond = f" by more than {margin(metric, rule.tolerance)}" if rule.tolerance else ""
    if judgement.verdict != "reject" and judgement.better[EVERYONE]:
        yield f"{match.challenger} is better than {match.incumbent} overall: {shown(gains[EVERYONE])}."
    if judgement.verdict == "promote":
        others = " that is large enough to judge" if judgement.excused[list(gains)].any() else ""
        yield f"No cohort{others} can be worse in {metric.title}{beyond}."
        return
    at_fault = judgement.rejects if judgement.verdict == "reject" else judgement.blocks
    slots = np.flatnonzero(at_fault).tolist()
    for slot in slots[:_MOST_REASONS]:
        gain = gains[slot]
        where = place(gain.cohort)
        if judgement.rejects[slot]:
            yield f"{match.challenger} is worse {where}{beyond if gain.cohort else ''}: {shown(gain)}."
        elif judgement.relapsed[slot]:
            yield f"{match.challenger} has lately been worse {where}{beyond if gain.cohort else ''}."
        elif gain.estimate is None:
            cause = "their labels are missing" if gain.needs_labels else "both versions need cases there"
            yield f"The versions cannot be compared {where}: {cause}."
        elif (gain.worst_lower or -1) > (-rule.tolerance if gain.cohort else 0) and not evidence.confounded[
            slot
        ]:
            yield (
                f"The gain {where} is not shown for a whole week's traffic, since some days of the week have "
                "had few cases of both versions."
            )
        elif evidence.confounded[slot]:
            yield f"The gain {where} cannot be told from the effect of uneven routing."
        else:
            doubt = f"could be worse {where}{beyond}" if gain.cohort else "is not shown to be better overall"
            yield f"{match.challenger} {doubt}: {shown(gain)}. {_remedy(gain)}"
    if rest := slots[_MOST_REASONS:]:
        yield f"The same goes for {listing([cohort_name(gains[slot].cohort) for slot in rest])}."


def _remedy(gain: Gain) -> str:
    if gain.cases_needed:
        there = " there" if gain.cohort else ""
        return (
            f"About {plural(gain.cases_needed, 'more case')}{there} would settle it, if they are like these."
        )
    if not gain.needs_labels:
        return "The estimate is so near the limit that more cases may never settle it."
    lacking = [f"finding the {plural(gain.missing, 'missing label')}"] if gain.missing else []
    if not gain.missing and not gain.unmatched:
        lacking.append("the labels that may be lost or late")
    if gain.unmatched:
        lacking.append(f"having both versions score the {plural(gain.unmatched, 'case')} that one skipped")
    return f"More cases would not settle it; only {' or '.join(lacking)} would."


def notes_on(monitor: Monitor, evidence: Evidence) -> Iterator[str]:
    if unmatched := evidence.unmatched[EVERYONE]:
        remedy = "If the challenger shadows a random sample, set `sampled: true`."
        if unmatched == evidence.cases[EVERYONE]:
            remedy = "If each case goes to one version, set `design: split`."
        yield (
            f"Only one version scored {unmatched:,.0f} of {plural(evidence.cases[EVERYONE], 'case')}, "
            f"which count against any verdict. {remedy}"
        )
    if evidence.confounded.any():
        yield (
            f"Routing differs by {' and '.join(evidence.uneven)}, which can pass for a gain in cohorts of "
            f"another kind. Route at random, or declare `intersections: [[{', '.join(monitor.cohorts)}]]`."
        )
