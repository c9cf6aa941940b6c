"""Real services for tests. Shared ones start once in each process, so give topics and keys unique names."""

import os
from contextlib import ExitStack

import pytest

from tests.services import Alertmanager, Kafka, Prometheus, Redis, install
from tests.services.registry import SchemaRegistry

os.environ["PATH"] += os.pathsep + install.TOOL_PATH
collect_ignore = ["platforms", "faults"]  # each has a make target of its own


@pytest.fixture(scope="session")
def kafka():
    with Kafka() as service:
        yield service


@pytest.fixture(scope="session")
def redis():
    with Redis() as service:
        yield service


@pytest.fixture
def registry(monkeypatch):
    """Set up in the environment, where `open_registry` and workers look for it."""
    with SchemaRegistry() as service:
        monkeypatch.setenv("COHORTWATCH_REGISTRY_URL", service.url)
        yield service


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_prometheus(cleanup):
    return lambda config, **options: cleanup.enter_context(Prometheus(config, **options))


@pytest.fixture
def start_alertmanager(cleanup):
    return lambda config, **options: cleanup.enter_context(Alertmanager(config, **options))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")


def pytest_collection_modifyitems(items):
    """The core's many short files go last, where they keep every process busy to the end."""
    items.sort(key=lambda item: item.nodeid.startswith("tests/operators"))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which --no-skips forbids.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
