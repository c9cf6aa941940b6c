"""The commands, environment and probes of docker-compose.yml and the chart, as local processes."""

import os
import subprocess
import sys
from pathlib import Path

from cohortwatch_streams.serve.access import access_for
from tests.deploy.tools import compose_services, render_chart
from tests.services import Kafka, free_port, wait_until
from tests.streams.serve.samples import fetch

REPORT = "/api/v1/monitors/claims-triage/report"


def test_the_simulator_a_compose_worker_and_a_chart_worker_run_together(
    redis, cleanup, tmp_path, monkeypatch
):
    kafka = cleanup.enter_context(Kafka())  # its own, as the simulator's topics have fixed names
    services = compose_services()
    monitor = Path(services["worker-1"]["volumes"][0]["source"]).read_text()
    values = {
        "image": {"repository": "cohortwatch"},
        "monitors": {"claims": monitor},
        "kafka": {"broker": "kafka:9092", "replication": 1, "existingTopics": True},
        "redis": {"url": "redis://redis:6379"},
        "auth": {"gateToken": True},
    }
    manifests = render_chart(values)
    (container,) = manifests["Deployment", "cohortwatch"]["spec"]["template"]["spec"]["containers"]
    for name, text in manifests["ConfigMap", "cohortwatch"]["data"].items():
        (tmp_path / name).write_text(text)
    for name in "token", "gate-token":
        (tmp_path / name).write_text(f"the-{name}")
    processes = []

    def here(text, port=0):
        """Only addresses and mount points differ from a container's."""
        swaps = {
            "/tmp/cohortwatch": str(tmp_path / "data"),
            "/etc/cohortwatch": str(tmp_path),
            "/run/cohortwatch": str(tmp_path),
            "kafka:9092": kafka.address,
            "redis://redis:6379": redis.url,
            "0.0.0.0": "127.0.0.1",
            "--port=8470": f"--port={port}",
        }
        for inside, outside in swaps.items():
            text = text.replace(inside, outside)
        return text

    def launch(words, environment):
        port = free_port()
        command = [sys.executable, "-m", "cohortwatch_streams", *(here(word, port) for word in words)]
        processes.append(cleanup.enter_context(subprocess.Popen(command, env=os.environ | environment)))
        cleanup.callback(processes[-1].kill)
        return port

    def eventually(condition, what):
        def checked():
            assert [process.poll() for process in processes] == [None] * len(processes)
            return condition()

        wait_until(checked, what)

    def status(port, path, **headers):
        try:
            return fetch(port, path, **headers).status
        except OSError:
            return None

    launch(services["simulator"]["command"], {})
    admin = kafka.admin()
    eventually(lambda: "claims.labels" in admin.list_topics(timeout=30).topics, "the simulator's topics")
    composed = launch(services["worker-1"]["command"], {})
    eventually(lambda: status(composed, REPORT, Host="worker-1:8470") == 200, "compose's worker")
    _, _, *check = services["worker-1"]["healthcheck"]["test"]
    subprocess.run([sys.executable, *(word.replace("8470", str(composed)) for word in check)], check=True)

    environment = {entry["name"]: here(entry["value"]) for entry in container["env"]}
    charted = launch(container["args"], environment)
    for probe in "startupProbe", "livenessProbe", "readinessProbe":
        eventually(lambda path=container[probe]["httpGet"]["path"]: status(charted, path) == 200, probe)
    assert status(charted, REPORT) == 401
    eventually(lambda: status(charted, REPORT, Authorization="Bearer the-token") == 200, "the chart's worker")
    gate = "/api/v1/monitors/claims-triage/gate/promote"
    assert status(charted, gate, Authorization="Bearer the-gate-token") == 412

    # Both would also be let start on the address that they have in a container.
    assert "--no-auth" in services["worker-1"]["command"]
    monkeypatch.setenv("COHORTWATCH_TOKEN_FILE", environment["COHORTWATCH_TOKEN_FILE"])
    assert access_for("0.0.0.0", open_access=False).token == "the-token"

    for worker in processes[1:]:
        worker.terminate()
    assert [worker.wait(30) for worker in processes[1:]] == [0, 0]
