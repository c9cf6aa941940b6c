"""Real reports, from the product's own audit of simulated cases."""

from datetime import UTC, datetime
from functools import cache

import numpy as np
import polars as pl

from cohortwatch import Report, audit
from cohortwatch.aggregates.ledger import Ledger
from cohortwatch.instants import SECOND, from_datetime
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.report.build import Reporter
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
