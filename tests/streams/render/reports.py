"""Real reports, from the product's own audit of simulated cases."""

from datetime import UTC, datetime
from functools import cache

import numpy as np
import polars as pl

from cohortwatch import Report, audit
from cohortwatch.aggregates.ledger import Ledger
from cohortwatch.instants import DAY, SECOND, from_datetime
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.report.build import Reporter
from cohortwatch.report.details import Selection
from cohortwatch_streams.demo.claims import MONITOR_FILE, Simulation

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)

MARKUP = [
    "<script>window.ran = true</script>",
    '"><img src=x onerror="window.ran = true">',
    "</script><a href='#link'>link</a>",
    "{{ 7 * 7 }} &amp; =1+1",
]


@cache
def demo_report(seconds: int = 45, seed: int = 0) -> Report:
    """What the demo's worker knows so many seconds after the start."""
    simulation = Simulation(start=from_datetime(NOW) - seconds * SECOND, seed=seed)
    sides = {"predictions": [], "labels": []}
    for second in range(-40, seconds):
        for event in simulation.events(second):
            sides[event.side].append({"case_id": event.case_id, **event.fields})
    return audit(*map(pl.DataFrame, sides.values()), config=MONITOR_FILE, as_of=NOW)


def empty_report(as_of: datetime | None) -> Report:
    monitor = parse_monitor(MONITOR_FILE.read_text())
    return Reporter(monitor).report(Ledger(cases={}), as_of and from_datetime(as_of))


def regions_report(
    regions: list[str], cases: int, versions: tuple[str, str] = ("v1", "v2"), owner: str = "team"
) -> Report:
    """Sixty days. The first version misses most positives in the first region; the last region is empty."""
    random = np.random.default_rng(0)
    region = np.where(random.random(cases) < 0.1, 0, random.integers(0, len(regions) - 1, cases))
    genuine = random.random(cases) < 0.3
    decided = from_datetime(NOW) - random.integers(0, 60 * 86_400 * SECOND, cases)
    common = pl.DataFrame(
        {
            "id": np.arange(cases),
            "time": pl.Series(decided).cast(pl.Datetime("us", "UTC")),
            "region": np.array(regions)[region],
        }
    )
    errors = [np.where(genuine & (region == 0), 0.6, 0.08), 0.06]
    predictions = pl.concat(
        common.with_columns(version=pl.lit(version), flagged=genuine != (random.random(cases) < error))
        for version, error in zip(versions, errors, strict=True)
    )
    labels = common.with_columns(genuine=genuine).filter(random.random(cases) > 0.02)
    monitor = {
        "name": "regions",
        "owner": owner,
        "maturity": "20d",
        "predictions": {"id": "id", "time": "time", "version": "version", "prediction": "flagged"},
        "labels": {"id": "id", "time": "time", "label": "genuine"},
        "cohorts": {"region": {"values": regions}},
        "metrics": ["false_negative_rate", "false_positive_rate", "precision", "accuracy"],
        "budgets": [{"metric": "false_negative_rate", "max": 0.2}],
        "comparisons": [{"incumbent": versions[0], "challenger": versions[1], "metric": "accuracy"}],
    }
    return audit(predictions, labels, config=monitor, as_of=NOW)


def claims(
    misses=lambda region, age: 0.08,
    regions=("north", "south", "east", "west"),
    *,
    shares=None,
    cases=20_000,
    days=120,
    labelled=1.0,
    versions=("v1",),
    **settings,
):
    """`misses` gives the first version's miss rate from the region's number and the decision's age in days.

    Later versions shadow it, and miss 5%. The monitor is returned with the report, which is of today.
    """
    random, now = np.random.default_rng(1), datetime.now(UTC)
    region, age = random.choice(len(regions), cases, p=shares), random.random(cases) * days
    genuine = random.random(cases) < 0.4
    common = pl.DataFrame(
        {
            "id": np.arange(cases),
            "time": pl.Series(from_datetime(now) - (age * DAY).astype(int)).cast(pl.Datetime("us", "UTC")),
            "region": np.array(regions)[region],
            "age": random.integers(18, 90, cases),
        }
    )

    def scored(version, missed):
        flagged = genuine != (random.random(cases) < np.where(genuine, missed, 0.05))
        return common.with_columns(version=pl.lit(version), score=(flagged + random.random(cases)) / 2)

    predictions = [scored(versions[0], misses(region, age)), *(scored(name, 0.05) for name in versions[1:])]
    labels = common.with_columns(genuine=genuine).filter(np.arange(cases) >= round((1 - labelled) * cases))
    usual = {
        "name": "claims",
        "owner": "claims-review",
        "maturity": "20d",
        "predictions": {"id": "id", "time": "time", "version": "version", "score": "score", "threshold": 0.5},
        "labels": {"id": "id", "time": "time", "label": "genuine"},
        "cohorts": {"region": {"values": list(regions)}},
        "metrics": ["false_negative_rate", "accuracy"],
        "budgets": [{"metric": "false_negative_rate", "max": 0.12}],
    }
    monitor = parse_monitor(usual | settings)
    return monitor, audit(pl.concat(predictions), labels, config=monitor, as_of=now)


@cache
def incident():
    """The north has missed 45% for two months. The east did for a while, long ago. v2 is better."""
    return claims(
        lambda region, age: np.select(
            [(region == 0) & (age < 60), (region == 2) & (age > 150) & (age < 180)], [0.45, 0.5], 0.08
        ),
        cases=60_000,
        days=240,
        labelled=0.98,
        versions=("v1", "v2"),
        cohorts={
            "region": {"values": ["north", "south", "east", "west"]},
            "age": {"edges": [65], "names": ["up_to_65", "over_65"]},
        },
        metrics=["false_negative_rate", "precision", "accuracy", "flag_rate"],
        budgets=[{"metric": "false_negative_rate", "max": 0.12, "owner": "fraud-desk"}],
        gaps=[{"metric": "false_negative_rate", "across": "region", "max": 0.05}],
        changes=[{"metric": "accuracy"}],
        comparisons=[{"incumbent": "v1", "challenger": "v2", "metric": "accuracy", "tolerance": 0.05}],
    )


def lately(report, region):
    """What the core gives as v1's miss rate over the last 30 days."""
    metric = "false_negative_rate"
    selection = Selection(report.details, [{"region": region}])
    return selection.rates(metric, [("v1", report.details.last(30, metric))])[0][0]


def views():
    """Each address of a worker that runs `incident` and a monitor named new, and how its heading begins."""
    finding = next(finding for finding in incident()[1].findings if not finding.cohort)
    return {
        "?monitor=claims": "False-negative rate of v1",
        f"?monitor=claims&finding={finding.id}": "False-negative rate of v1 is outside its budget overall",
        "?monitor=claims&view=findings": "Findings",
        "?monitor=claims&view=cohorts": "False-negative rate by cohort",
        "?monitor=claims&view=cohort&cohort.region=north": "region=north",
        "?monitor=claims&view=comparison&rule=1&challenger=v2": "Judged by accuracy",
        "?monitor=claims&view=history": "History",
        "?monitor=claims&view=cohort&cohort.region=atlantis": "Not found",
        "?monitor=unknown": "Not found",
        "?monitor=new": "No report yet",
        "runbook": "Runbook",
        "": "2 monitors",
    }
