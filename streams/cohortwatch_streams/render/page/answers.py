"""A finding in the short answers of its card: what was measured, against what, and how sure it is."""

from cohortwatch.report.model import Finding, MetricInfo, Report
from cohortwatch_streams.render.wording import Scale, duration, metric_named, plural


def is_plain(report: Report, finding: Finding) -> bool:
    """Whether it is a reported rate against a limit. Any other takes its whole summary to say."""
    reported = any(metric.name == finding.metric for metric in report.metrics)
    return reported and finding.basis in ("mature", "predictions")


def what(report: Report, finding: Finding) -> str:
    return (
        f"{measured(report, finding)}, {_against(report, finding)}."
        if is_plain(report, finding)
        else finding.summary
    )


def measured(report: Report, finding: Finding) -> str:
    scale = Scale(metric_named(report, finding.metric), gain=finding.kind == "comparison")
    counts = scale.counts(finding.numerator, finding.denominator)
    if finding.kind == "comparison":
        counts = plural(finding.denominator, "case")
    if finding.basis == "forecast":
        return f"forecast {scale.value(finding.estimate)}"
    if finding.estimate is None:
        bounds = (
            "" if finding.lower is None else f", which allows {scale.interval(finding.lower, finding.upper)}"
        )
        return f"{counts} so far{bounds}"
    if finding.age:
        return f"headed for {scale.value(finding.estimate)} ({counts} so far)"
    return f"{scale.value(finding.estimate)} ({counts})"


def _against(report: Report, finding: Finding) -> str:
    metric, reference = metric_named(report, finding.metric), finding.reference
    if finding.kind == "comparison":
        return f"as the challenger's gain, where {tolerated(metric, finding.limit)}"
    if reference is None:
        return f"against a budget of {Scale(metric).limit(finding.limit or 0)}"
    counts = Scale(metric).counts(reference.numerator, reference.denominator)
    level = "the rate" if reference.estimate is None else Scale(metric).value(reference.estimate)
    return f"against {level} ({counts}) of {reference.name}"


def tolerated(metric: MetricInfo, loss: float | None) -> str:
    return f"{f'a loss of up to {Scale(metric, gain=True).limit(loss)}' if loss else 'no loss'} is tolerated"


def sureness(finding: Finding) -> str:
    if finding.basis == "forecast":
        return "It is a forecast from the model's scores. The labels are yet to come."
    if finding.age:
        return f"It rests on labels of at most the first {duration(finding.age)}. Later ones may overturn it."
    if finding.certainty == "suspected":
        return "The labelled cases break the rule, but labels that are missing could overturn that."
    return "The rule is broken by more than chance can explain."
