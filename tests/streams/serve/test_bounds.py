"""What a worker serves is bounded, however large the report and however many ask."""

import socket
import tracemalloc
from contextlib import suppress

import pytest

from cohortwatch_streams.serve import abridge, metrics, transfers
from tests.services import wait_until
from tests.streams.serve.samples import cohort, finding, monitor, report, serving, version


@pytest.fixture(scope="module")
def huge():
    """4,900 cohorts of 20 versions, and a finding in the very last."""
    cohorts = [{}, *({"region": f"r{n // 70}", "shop": f"s{n % 70}"} for n in range(4_900))]
    versions = [f"v{number}" for number in range(20, 0, -1)]
    rows = [cohort(each, name) for name in versions for each in cohorts]
    return report(cohorts=rows, versions=list(map(version, versions)), findings=[finding(cohorts[-1])])


def test_a_page_is_small_and_what_is_abridged_keeps_what_was_found(huge):
    with serving(monitor()) as site:
        site.publish(huge)
        page = site.get("/").text
    assert len(page) < 300_000
    assert "Search and sort all 4,901 cohorts" in page and "region r69 and shop s69" in page
    shown, _ = abridge.abridged(huge, abridge.Rows(21, 1, 1))
    assert [(row.version, row.cohort) for row in shown.cohorts if row.cohort] == [
        ("v1", huge.findings[0].cohort)
    ]


def test_monitors_share_a_bounded_scrape_and_a_small_one_loses_nothing(huge):
    text = metrics.model_metrics([(monitor(), huge), (monitor("small"), report("small"))]).decode()
    assert 0.5 * metrics.MOST_SERIES.cohorts < text.count("\n") < metrics.MOST_SERIES.cohorts
    assert 'cohortwatch_omitted_rows{monitor="small",kind="cohorts"} 0\n' in text
    omitted = int(text.partition('cohortwatch_omitted_rows{monitor="claims",kind="cohorts"} ')[2].split()[0])
    assert omitted + text.count('cohortwatch_metric_estimate{monitor="claims"') == 10 * 4_901


def test_clients_that_stall_on_ever_new_reports_hold_bounded_memory(cleanup, monkeypatch):
    monkeypatch.setattr(transfers, "MOST_BYTES", 30_000_000)
    with serving(monitor()) as site:
        tracemalloc.start()
        cleanup.callback(tracemalloc.stop)
        for number in range(300):
            if number % 10 == 0:
                site.publish(report(blind_spots=["x" * 10_000_000]))
            client = cleanup.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect(("127.0.0.1", site.port))
            client.sendall(b"GET /api/v1/monitors/claims/report HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
            assert client.recv(12) == b"HTTP/1.1 200"
        assert len(site.get("/api/v1/monitors/claims/report").text) > 10_000_000
        wait_until(lambda: tracemalloc.get_traced_memory()[0] < 120e6, "memory to be bounded", 5)


def test_a_crowd_that_waits_for_one_scrape_holds_bounded_memory(huge, cleanup):
    with serving(monitor()) as site:
        site.publish(huge)
        clients = [
            cleanup.enter_context(socket.create_connection(("127.0.0.1", site.port))) for _ in range(100)
        ]
        size = len(site.get("/metrics").text)
        tracemalloc.start()
        cleanup.callback(tracemalloc.stop)
        for client in clients:
            client.sendall(b"GET /metrics HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        for client in clients:
            with suppress(ConnectionError):
                client.recv(1)
        assert tracemalloc.get_traced_memory()[1] < transfers.MOST_BYTES + 25 * size < 50 * size
