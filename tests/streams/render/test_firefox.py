"""The page in a stock Firefox, over WebDriver BiDi: Playwright drives only a build of its own."""

import asyncio
import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

import aiohttp

from tests.services import wait_until
from tests.streams.render.browsers import as_fresh
from tests.streams.render.reports import incident, views
from tests.streams.serve.samples import monitor, serving

# No name is looked up, so nothing but an address on this machine is reached.
QUIET = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "dom.push.connection.enabled": False,
}


class Session:
    def __init__(self, run, socket):
        self._run, self._socket, self._ids = run, socket, count(1)
        self.errors = []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        number = next(self._ids)
        self._run(self._socket.send_json({"id": number, "method": method, "params": params}))
        while (message := self._run(self._socket.receive_json(timeout=120))).get("id") != number:
            if message["params"].get("type") == "javascript":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, url):
        self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, expression):
        answer = self.send(
            "script.evaluate", expression=expression, target={"context": self.context}, awaitPromise=True
        )
        return answer["result"].get("value")

    def wait_for(self, expression):
        wait_until(lambda: self.evaluate(expression), expression)


@contextmanager
def firefox(folder):
    profile, log = folder / "profile", folder / "firefox.log"
    profile.mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in QUIET.items())
    (profile / "user.js").write_text("".join(lines))
    command = [
        shutil.which("firefox"),
        "--headless",
        "--no-remote",
        "--profile",
        profile,
        "--remote-debugging-port=0",
    ]

    async def client():
        return aiohttp.ClientSession()

    with (
        log.open("w") as output,
        subprocess.Popen(command, stderr=output) as process,
        asyncio.Runner() as runner,
    ):
        http = runner.run(client())
        try:
            address = wait_until(lambda: re.search(r"ws://127\.0\.0\.1:\d+", log.read_text()), "Firefox")[0]
            run = runner.get_loop().run_until_complete
            yield Session(run, run(http.ws_connect(f"{address}/session", max_msg_size=0)))
        finally:
            process.terminate()
            runner.run(http.close())


def test_every_view_opens_in_firefox_from_a_worker_and_from_a_file(tmp_path):
    watched, report = incident()
    drawn = "!document.querySelector('.chart:not(:has(canvas))')"
    fits = "document.documentElement.scrollWidth <= innerWidth"
    report.to_html(tmp_path / "report.html")
    with serving(watched, monitor("new")) as site, firefox(tmp_path) as browser:
        site.publish(as_fresh(report), report.details)
        for query, heading in views().items():
            addresses = [f"http://127.0.0.1:{site.port}/{query}"]
            if query.startswith("?monitor=claims") and heading != "Not found":
                addresses.append(f"{(tmp_path / 'report.html').as_uri()}#?{query.partition('&')[2]}")
            for address in addresses:
                browser.open(address)
                browser.wait_for(f"document.querySelector('h1').textContent.trim().startsWith({heading!r})")
                assert browser.evaluate(f"{drawn} && {fits}"), address
        assert browser.errors == []
