"""A small monitor, reports with chosen contents, and a running server."""

import asyncio
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from types import SimpleNamespace

from cohortwatch.aggregates.ledger import Intake
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.report import model
from cohortwatch_streams.serve.server import serve
from cohortwatch_streams.status.reports import ReportStore
from cohortwatch_streams.status.vitals import Vitals

FRAME = model.Window(start=datetime(2026, 1, 1, tzinfo=UTC), end=datetime(2026, 1, 30, tzinfo=UTC))
METRIC = "false_negative_rate"
EDGES = {"lower": 0.01, "upper": 0.33, "worst_lower": 0.005, "worst_upper": 0.49}


def ago(seconds):
    return datetime.now(UTC) - timedelta(seconds=seconds)


def monitor(name="claims"):
    return parse_monitor(
        {
            "name": name,
            "owner": "claims-review",
            "maturity": "30d",
            "predictions": {"id": "id", "time": "at", "prediction": "flagged"},
            "labels": {"id": "id", "time": "at", "label": "genuine"},
        }
    )


def cohort(values, version="v1", numerator=5, denominator=50):
    estimate = numerator / denominator if denominator else None
    edges = EDGES if denominator else dict.fromkeys(EDGES)
    rate = model.Rate(numerator=numerator, denominator=denominator, estimate=estimate, **edges)
    counts = {"eligible": 900, "mature": 500, "unobserved": 400, "pending": 390, "missing": 10}
    return model.CohortReport(
        version=version, cohort=values, false_negatives=5, metrics={METRIC: rate}, **counts
    )


def version(name, eligible=900, window=FRAME):
    return model.VersionInfo(name=name, threshold=None, eligible=eligible, window=window, live=True)


def comparison(verdict, challenger="v2"):
    gain = model.Gain(cohort={}, denominator=80, missing=2, estimate=0.02, verdict="better", **EDGES)
    return model.Comparison(
        rule=int(challenger[1:]),
        incumbent="v1",
        challenger=challenger,
        metric=METRIC,
        design="paired",
        tolerance=0.01,
        window=FRAME,
        verdict=verdict,
        reasons=[f"{challenger}: {verdict}"],
        cohorts=[gain],
    )


def finding(values, certainty="confirmed"):
    return model.Finding(
        id=f"budget-{values}",
        kind="budget",
        certainty=certainty,
        owner="claims-review",
        version="v1",
        metric=METRIC,
        cohort=values,
        window=FRAME,
        numerator=61,
        denominator=280,
        missing=4,
        estimate=61 / 280,
        lower=0.15,
        upper=0.3,
        limit=0.12,
        reference=model.Reference(name="its own past", numerator=30, denominator=600, estimate=0.05),
        summary="61 of 280",
    )


def report(name="claims", **fields):
    usual = {
        "owner": "claims-review",
        "alpha": 0.05,
        "as_of": ago(3),
        "maturity": "30d",
        "bucket": "1d",
        "frame": FRAME,
        "latest_label": FRAME.end,
        "metrics": [model.MetricInfo(name=METRIC, title="Misses", better="lower", budget_max=0.12)],
        "versions": [version("v1")],
        "cohorts": [cohort({})],
        "comparisons": [],
        "findings": [],
        "blind_spots": [],
        "intake": Intake(predictions=900, labels=500),
        "evaluated_at": ago(0),
    }
    return model.Report(monitor=name, **usual | fields)


def fetch(port, path, method="GET", **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return SimpleNamespace(
            status=response.status, headers=response.headers, text=response.read().decode()
        )
    finally:
        connection.close()


@contextmanager
def serving(*monitors, port=0, open_access=False):
    """A server on an event loop of its own."""
    store, vitals = ReportStore(monitors, None), {each.name: Vitals() for each in monitors}
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    runner = None
    try:
        runner = run(serve(store, vitals, host="127.0.0.1", port=port, open_access=open_access))
        port = runner.addresses[0][1]
        yield SimpleNamespace(
            port=port,
            store=store,
            vitals=vitals,
            run=run,
            publish=lambda *evaluation: run(store.publish(*evaluation)),
            get=lambda path, **options: fetch(port, path, **options),
        )
    finally:
        if runner:
            run(runner.cleanup())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
