"""Real worker processes for tests and benchmarks."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.services import free_port, install, wait_until


def checked_out(commit, folder):
    """The environment in which a worker is of that commit."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return {"PYTHONPATH": os.pathsep.join(str(Path(folder, name)) for name in ("operators", "streams"))}


class Worker:
    """`cohortwatch worker` on monitor files given as text. A context manager; `start` restarts it."""

    def __init__(self, broker, *monitors, redis=None, arguments=(), env=None, port=None, session_timeout=4):
        self._folder = tempfile.TemporaryDirectory(prefix="cohortwatch-worker-")
        self.folder = Path(self._folder.name)
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        self._env = {**os.environ, **(env or {})}
        self.configs = configs = [self.folder / f"monitor-{index}.yaml" for index in range(len(monitors))]
        for path, text in zip(configs, monitors, strict=True):
            path.write_text(text)
        self.command = [
            *(sys.executable, "-m", "cohortwatch_streams", "worker", "--config", *map(str, configs)),
            *("--broker", broker, "--port", str(self.port), "--session-timeout", str(session_timeout)),
            *(("--redis", redis) if redis else ()),
            *arguments,
        ]

    def set_clock(self, offset):
        """Such as "+50m", through libfaketime. Call it once before `start`, and then at any time."""
        root = Path(install.program("faketime")).parents[1]
        (self.folder / "new-clock").write_text(offset)
        (self.folder / "new-clock").rename(self.folder / "clock")
        self._env |= {
            "LD_PRELOAD": str(next(root.glob("lib/*/faketime/libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(self.folder / "clock"),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        return self

    def samples(self, name):
        """A metric's values, by their labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1].decode())
        return [(s.labels, s.value) for f in families if f.name == f"cohortwatch_{name}" for s in f.samples]

    def failing(self):
        return {labels["monitor"]: labels["cause"] for labels, _ in self.samples("monitor_failing")}

    def start(self):
        """Every start has an empty data folder."""
        data = tempfile.mkdtemp(dir=self.folder)
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen([*self.command, "--data-dir", data], stderr=log, env=self._env)
        return self

    def stop(self, kill=False):
        """Returns the exit status."""
        if self.running:
            self.process.send_signal(signal.SIGCONT)
            self.process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
        return self.process.wait(30)

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def log(self):
        return (self.folder / "log").read_text()

    def get(self, path, headers=None):
        """The status and the body; status 0 if nothing answers."""
        try:
            request = urllib.request.Request(self.url + path, headers=headers or {})
            with urllib.request.urlopen(request, timeout=10) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()
        except OSError:
            return 0, b""

    def report(self, name):
        status, body = self.get(f"/api/v1/monitors/{name}/report")
        return json.loads(body) if status == 200 else None

    def wait_until_ready(self, seconds=90):
        return self._wait(lambda: self.get("/readyz")[0] == 200, seconds, "the worker to be ready")

    def wait_for_report(self, name, condition=lambda report: report["as_of"], seconds=90):
        """The first report that meets the condition; by default, the first after history has been read."""

        def met():
            report = self.report(name)
            return report if report and condition(report) else None

        return self._wait(met, seconds, f"a report of {name}")

    def _wait(self, check, seconds, what):
        def alive_and_checked():
            assert self.running, f"the worker exited with {self.process.returncode}:\n{self.log()}"
            return check()

        return wait_until(alive_and_checked, what, seconds)

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop(kill=True)
        if error[0]:
            print(self.log(), file=sys.stderr)
        self._folder.cleanup()
