"""Forecasts, beside the measured rates and never among them."""

from collections.abc import Iterator, Mapping, Sequence
from math import isnan

import numpy as np
from msgspec.structs import replace

from cohortwatch.forecast.rates import Guess, Outlook, Record
from cohortwatch.instants import to_datetime
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.report.model import CohortReport, Forecast, ForecastRecord

_DECIMALS = 6


def with_forecasts(
    rows: Sequence[CohortReport], slots: Mapping[tuple[tuple[str, str], ...], int], outlook: Outlook
) -> list[CohortReport]:
    """A rate that cannot be estimated from mature cases has none, unless it is borrowed."""
    by_metric = {
        name: _forecasts(guess, outlook.learnt.records[name], outlook.borrowed)
        for name, guess in outlook.guesses.items()
    }
    return [
        replace(
            row,
            metrics={
                name: replace(rate, forecast=by_metric[name][slots[tuple(row.cohort.items())]])
                if name in by_metric and (rate.estimate is not None or outlook.borrowed)
                else rate
                for name, rate in row.metrics.items()
            },
        )
        for row in rows
    ]


def records_of(version: str, outlook: Outlook) -> Iterator[ForecastRecord]:
    for name, (guesses, outcomes, _) in outlook.learnt.records.items():
        if len(checks := np.flatnonzero(np.isfinite(outcomes[:, EVERYONE]))):
            columns = np.stack([guesses.estimate, *guesses.interval, outcomes])[:, checks, EVERYONE]
            estimate, lower, upper, outcome = columns.round(_DECIMALS).tolist()
            start, end = ([to_datetime(outlook.learnt.windows[n][side]) for n in checks] for side in (0, 1))
            yield ForecastRecord(
                version=version,
                metric=name,
                start=start,
                end=end,
                estimate=estimate,
                lower=lower,
                upper=upper,
                outcome=outcome,
            )


def _forecasts(guess: Guess, record: Record, borrowed: bool) -> list[Forecast | None]:
    """By slot."""
    lower, upper = record.guesses.interval
    checks = np.isfinite(record.outcomes).sum(axis=0)
    held = ((lower <= record.outcomes) & (record.outcomes <= upper)).sum(axis=0)
    error = np.nansum(np.abs(record.outcomes - record.guesses.estimate), axis=0) / np.maximum(checks, 1)
    figures = np.stack([guess.estimate, *guess.interval, error], axis=1).round(_DECIMALS).tolist()
    return [
        None
        if isnan(estimate)
        else Forecast(
            estimate=estimate, lower=a, upper=b, checks=n, held=k, error=off if n else None, borrowed=borrowed
        )
        for (estimate, a, b, off), n, k in zip(figures, checks.tolist(), held.tolist(), strict=True)
    ]
