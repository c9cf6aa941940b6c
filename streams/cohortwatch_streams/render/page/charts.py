"""What `charts.js` draws: a metric period by period, at one or two lengths of period."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cohortwatch.instants import SECOND, parse_duration
from cohortwatch.report.model import Forecast, MetricInfo, Series, Window
from cohortwatch_streams.render.wording import Scale, duration

_DIGITS = 6  # of a metric's whole range; more would only make a chart larger
_COLUMNS = ("estimate", "lower", "upper", "worst_lower", "worst_upper")


def trend_chart(
    metric: MetricInfo,
    series: Sequence[Series],
    colours: Mapping[str, str],
    limits: Sequence[float],
) -> dict[str, Any] | None:
    """None if there is nothing to draw. What is undefined is NaN, and so null in JSON."""
    decimals = _DIGITS - math.floor(math.log10(metric.high - metric.low))
    by_period: dict[str, list[dict[str, Any]]] = {}
    for each in series:
        if any(each.denominator):
            rounded = np.array([getattr(each, name) for name in _COLUMNS], float).round(decimals)
            line = {
                "name": each.version,
                "colour": colours[each.version],
                "start": [int(start.timestamp()) for start in each.start],
                "numerator": list(map(round, each.numerator)),
                "denominator": list(map(round, each.denominator)),
            }
            by_period.setdefault(each.period, []).append(
                line | dict(zip(_COLUMNS, rounded.tolist(), strict=True))
            )
    if not by_period:
        return None
    lengths = {period: {"day": "1d", "week": "1w"}.get(period, period) for period in by_period}
    levels = [
        {"period": duration(length), "seconds": parse_duration(length) / SECOND, "lines": by_period[period]}
        for period, length in sorted(lengths.items(), key=lambda item: parse_duration(item[1]))
    ]
    scale = Scale(metric)
    return {
        "title": metric.title,
        "factor": scale.factor,
        "unit": scale.unit,
        "limits": limits,
        "levels": levels,
    }


def shaded(chart: dict[str, Any] | None, window: Window) -> dict[str, Any] | None:
    """The same chart with a finding's window marked, and opening on that and the time before it."""
    return chart and chart | {"shaded": [edge and edge.timestamp() for edge in (window.start, window.end)]}


def with_forecasts(
    chart: dict[str, Any] | None,
    forecasts: Mapping[str, Forecast],
    colours: Mapping[str, str],
    window: Window,
) -> dict[str, Any] | None:
    """The same chart, going on over the pending decisions with each version's forecast."""
    if not (chart and forecasts and window.start and window.end):
        return chart
    span = {"start": window.start.timestamp(), "end": window.end.timestamp()}
    ahead = [
        span | {"colour": colours[version]} | {name: getattr(each, name) for name in _COLUMNS[:3]}
        for version, each in forecasts.items()
    ]
    return chart | {"forecasts": ahead}
