"""Chromium as five readers: on a phone and a desktop, each light and dark, and on paper."""

import shutil
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from tests.streams.serve.samples import serving

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
SCREENS = ["390-light", "390-dark", "1280-light", "1280-dark"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def context(browser):
    """Shared, since a new one costs more than most tests."""
    return browser.new_context()


class Reader:
    def __init__(self, page, medium, cleanup):
        self.page, self.on_paper, self._cleanup = page, medium == "paper", cleanup
        # What is printed from a dark desktop must be fit for paper too.
        width, self.scheme = ("1280-dark" if self.on_paper else medium).split("-")
        page.set_viewport_size({"width": int(width), "height": 900})
        page.emulate_media(color_scheme=self.scheme)
        self.requests, self.errors = [], []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(error.message))
        page.on("console", lambda line: "Security Policy" in line.text and self.errors.append(line.text))

    def watch(self, monitor, report=None, query="", others=()):
        """Opens the page of a new server that has this report."""
        self.site = self._cleanup.enter_context(serving(monitor, *others))
        if report:
            self.publish(report)
        self.open(query)

    def publish(self, report, **changes):
        self.site.publish(as_fresh(report, **changes), vars(report).get("details"))

    def open(self, query):
        return self.page.goto(f"http://127.0.0.1:{self.site.port}/{query}")

    def follow(self, text, within="body"):
        self.page.locator(within).get_by_role("link", name=text).first.click()
        self.page.wait_for_load_state()

    def refresh(self):
        """As the page does every few seconds."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def pdf_text(self, *options):
        pdf = self.page.pdf(format="A4")
        return subprocess.check_output(["pdftotext", *options, "-", "-"], input=pdf).decode()

    def text(self):
        """All that can be read, without its white space, since lines break anywhere."""
        return squeezed(self.pdf_text("-raw") if self.on_paper else self.page.locator("body").inner_text())

    def sees(self, *phrases, but_not=()):
        text = self.text()
        assert not (absent := [phrase for phrase in phrases if squeezed(phrase) not in text]), (absent, text)
        assert not (present := [phrase for phrase in but_not if squeezed(phrase) in text]), present
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "it scrolls sideways"

    @property
    def tone(self):
        return self.page.locator(".headline").first.get_attribute("class").split()[1]


def squeezed(text):
    return "".join(text.split()).lower()


def as_fresh(report, **changes):
    """A report that was made some tests ago, as a worker would publish it now. No slow test outlasts it."""
    now = datetime.now(UTC)
    return replace(
        report, **{"as_of": report.as_of and now, "evaluated_at": now + timedelta(minutes=5)} | changes
    )


@contextmanager
def reading(context, medium, cleanup):
    with context.new_page() as page:
        reader = Reader(page, medium, cleanup)
        yield reader
    assert reader.errors == []
    assert {urlsplit(url).hostname for url in reader.requests} <= {"127.0.0.1", None}


@pytest.fixture(params=[*SCREENS, "paper"])
def reader(request, context, cleanup):
    with reading(context, request.param, cleanup) as made:
        yield made


@pytest.fixture(params=SCREENS)
def screen(request, context, cleanup):
    with reading(context, request.param, cleanup) as made:
        yield made


@pytest.fixture
def desktop(context, cleanup):
    with reading(context, "1280-light", cleanup) as made:
        yield made


@pytest.fixture
def paper(context, cleanup):
    with reading(context, "paper", cleanup) as made:
        yield made
