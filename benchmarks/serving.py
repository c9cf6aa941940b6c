"""How long a worker takes to answer, and how long that holds up its event loop: python -m benchmarks.serving

Reports come from the product's own evaluation of simulated cases. Each request goes to a new server, so
nothing is served from a cache. Times are medians over loopback, and include the client's reading.
"""

import asyncio
import time
from datetime import UTC, datetime
from statistics import median
from urllib.request import ProxyHandler, build_opener

import msgspec
import numpy as np
import pyarrow as pa

from cohortwatch.instants import DAY, from_datetime
from cohortwatch.join.census import take_census
from cohortwatch.mapping.events import map_labels, map_predictions
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.report.build import Reporter
from tests.streams.serve.samples import serving

SIZES = [(10, 2), (1_000, 2), (4_900, 2), (1_000, 10)]  # cohorts and versions
CASES = 300_000
LABELLED = round(0.97 * CASES)
ROUNDS = 5
PATHS = {
    "/metrics": "/metrics",
    "report": "/api/v1/monitors/bench/report",
    "gate": "/api/v1/monitors/bench/gate",
}


def evaluated(cohorts, versions, failing=3):
    """A year of versions side by side. v2 shadows v1, and each of the others has as many cases of its own."""
    sites = [f"site-{number}" for number in range(cohorts)]
    monitor = parse_monitor(
        {
            "name": "bench",
            "maturity": "30d",
            "predictions": {"id": "id", "time": "at", "version": "version", "prediction": "flagged"},
            "labels": {"id": "id", "time": "at", "label": "genuine"},
            "cohorts": {"site": {"values": sites}},
            "metrics": ["false_negative_rate", "false_positive_rate", "precision", "accuracy"],
            "budgets": [{"metric": "false_negative_rate", "max": 0.12}],
            "comparisons": [{"incumbent": "v1", "challenger": "v2", "metric": "accuracy"}],
        }
    )
    random, now = np.random.default_rng(1), from_datetime(datetime.now(UTC))
    site, genuine = random.integers(cohorts, size=CASES), random.random(CASES) < 0.4
    cases = {
        "at": pa.array(now - random.integers(365 * DAY, size=CASES), pa.timestamp("us", "UTC")),
        "site": pa.array(sites).take(site),
        "genuine": pa.array(genuine),
    }

    def of_version(version):
        return cases | {"id": pa.array(np.arange(CASES) + CASES * max(version - 2, 0))}

    def labels(version):
        columns = {path: column[:LABELLED] for path, column in of_version(version).items()}
        return map_labels(monitor, columns, LABELLED, now)

    def predictions(version):
        wrong = random.random(CASES) < np.where((site < failing) & (version == 1), 0.6, 0.08)
        own = {"version": pa.repeat(f"v{version}", CASES), "flagged": pa.array(genuine ^ wrong)}
        return map_predictions(monitor, of_version(version) | own, CASES, now)

    numbers = range(1, versions + 1)
    ledger = take_census(monitor, map(predictions, numbers), map(labels, numbers[1:]), now)
    report, details = Reporter(monitor).evaluate(ledger, now)
    fresh = msgspec.structs.replace(report, as_of=datetime.now(UTC))  # or the gate would find it stale
    return monitor, fresh, details


async def timed(site, path):
    """The answer's size, the seconds that it took, and the longest that the event loop stood still."""
    began = time.perf_counter()
    request, stall = asyncio.ensure_future(asyncio.to_thread(download, site.port, path)), 0.0
    while not request.done():
        tick = time.perf_counter()
        await asyncio.sleep(0.001)
        stall = max(stall, time.perf_counter() - tick)
    return request.result(), time.perf_counter() - began, stall


def download(port, path):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as response:
        return len(response.read())


def main():
    print(f"{'cohorts':>8} {'versions':>8}  {'request':<9} {'kB':>8} {'ms':>8} {'longest stall, ms':>18}")
    for cohorts, versions in SIZES:
        monitor, report, _ = evaluated(cohorts, versions)
        for name, path in PATHS.items():
            rounds = []
            for _ in range(ROUNDS):
                with serving(monitor) as site:
                    site.publish(report)
                    rounds.append(site.run(timed(site, path)))
            size, seconds, stall = map(median, zip(*rounds, strict=True))
            figures = f"{size / 1e3:8,.0f} {seconds * 1e3:8.1f} {stall * 1e3:18.1f}"
            print(f"{cohorts:8,} {versions:8}  {name:<9} {figures}", flush=True)


if __name__ == "__main__":
    main()
