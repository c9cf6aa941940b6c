"""The status page at the limit of cohorts, and the evidence file: python -m benchmarks.views

A view's time is the CPU time of one request over loopback, the client's included. Each request has an address
of its own, so nothing is served from a cache. The file is opened in Chromium with the network off.
"""

import gzip
import shutil
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, Request, build_opener

import msgspec
from playwright.sync_api import sync_playwright

from benchmarks.serving import evaluated
from benchmarks.study.tables import table
from cohortwatch.report.model import Report
from cohortwatch_streams.render.page.evidence import evidence_file
from cohortwatch_streams.status.reports import StampedReport
from tests.streams.render.browsers import QUIET, as_fresh
from tests.streams.serve.samples import serving

SITES = 4_997  # with the whole population, `other` and `unknown`, the limit of 5,000
ROUNDS = 5


def cpu_ms(work, *arguments):
    began = time.process_time()
    result = work(*arguments)
    return 1000 * (time.process_time() - began), result


def download(port, query):
    request = Request(f"http://127.0.0.1:{port}/?{query}", headers={"Accept-Encoding": "gzip"})
    with build_opener(ProxyHandler({})).open(request) as response:
        return response.read()


def views(monitor, report, details):
    overall, of_a_site = (next(f for f in report.findings if bool(f.cohort) == own) for own in (False, True))
    queries = {
        "Overview": "",
        "Overview, last 90 days": "window=90d",
        "Finding of a cohort": f"finding={of_a_site.id}",
        "Finding of everyone": f"finding={overall.id}",
        "Findings": "view=findings",
        "Cohort": "view=cohort&cohort.site=site-4000",
        "Cohorts": "view=cohorts",
        "Cohorts, last 90 days, searched": "view=cohorts&window=90d&version=v7&q=site-4&sort=name",
        "Comparison": "view=comparison&rule=1&challenger=v2",
        "History": "view=history",
    }
    with serving(monitor) as site:
        for name, query in queries.items():
            times = []
            for turn in range(1 + ROUNDS):
                site.publish(as_fresh(report), details)
                spent, body = cpu_ms(download, site.port, f"{query}&turn={turn}")
                times.append(spent)
            sizes = (f"{size / 1000:,.0f}" for size in (len(gzip.decompress(body)), len(body)))
            yield [name, *sizes, *(f"{ms:,.0f}" for ms in (median(times[1:]), max(times[1:]), times[0]))]


def sharing(monitor, report, details):
    """What Redis adds for each report that is shared, on the evaluator's worker and on another."""
    ours = StampedReport(as_fresh(report), details=details)
    encoding, packing = cpu_ms(ours.encoded)[0], cpu_ms(ours.to_share)[0]
    decoding, decoded = cpu_ms(lambda: msgspec.json.decode(ours.json, type=Report))
    unpacking, _ = cpu_ms(StampedReport(decoded, packed=ours.packed).details_for, monitor)
    for name, data, *times in (
        ("Report", ours.json, encoding, decoding),
        ("Details", ours.packed, packing, unpacking),
    ):
        yield [name, f"{len(data) / 1e6:.1f}", *(f"{ms:,.0f}" for ms in times)]


def evidence(report, details):
    spent, html = cpu_ms(evidence_file, report, details, datetime.now(UTC))
    yield [f"Write its {len(html) / 1e6:.1f} MB (CPU)", f"{spent:,.0f}"]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "report.html")
        file.write_text(html, "utf-8")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page(
            offline=True
        )
        steps = {
            "Open it": (lambda: page.goto(file.as_uri()), ".incident canvas"),
            "List the cohorts": (lambda: page.click("header >> text=Cohorts"), "#listing"),
            "Search them": (lambda: page.fill("#search", "site-987"), "#matches >> text='1 cohort'"),
            "Open one": (lambda: page.click("#listing tr:not([hidden]) th a"), "#trend-1 canvas"),
        }
        for name, (act, shown) in steps.items():
            began = time.perf_counter()
            act()
            page.wait_for_selector(shown)
            yield [name, f"{1000 * (time.perf_counter() - began):,.0f}"]


if __name__ == "__main__":
    largest = evaluated(SITES, versions=10, failing=500)
    print(f"5,000 cohorts and 10 versions, with {len(largest[1].findings):,} findings\n")
    print(table(["View", "kB", "Gzipped", "CPU ms", "Slowest", "First of all"], list(views(*largest))), "\n")
    print(table(["Through Redis", "MB", "To write, CPU ms", "To read"], list(sharing(*largest))), "\n")
    print(table(["The file of 1,000 cohorts and 2 versions", "ms"], list(evidence(*evaluated(1_000, 2)[1:]))))
