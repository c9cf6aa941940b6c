"""What must hold of `predictions.threshold_changes`."""

from cohortwatch.monitor.inputs import instant_of
from cohortwatch.monitor.shape import problem
from cohortwatch.monitor.spec import Monitor


def check_threshold_changes(monitor: Monitor) -> None:
    source, latest = monitor.predictions, 0
    for index, change in enumerate(source.threshold_changes):
        path = f"predictions.threshold_changes[{index}]"
        if monitor.task != "binary" or not source.score or not source.time:
            raise problem(path, "needs a yes-or-no `score`, and `predictions.time`")
        if change.version and not source.version:
            raise problem(f"{path}.version", "needs `predictions.version`")
        try:
            since = instant_of(change.since)
        except ValueError:
            raise problem(f"{path}.since", "is not a time such as 2026-03-01 or 2026-03-01T09:30Z") from None
        if since < latest:
            raise problem(f"{path}.since", "is earlier than the change before it")
        latest = since
