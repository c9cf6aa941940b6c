"""Fifty monitors in one worker, some of them broken."""

import json
import time

import pytest

from tests.deploy.tools import load
from tests.integration.test_mistakes import DAY, MONITOR, events, send, totals
from tests.integration.topics import produce, unique
from tests.integration.workers import Worker
from tests.services import free_port, wait_until

FAILING = "CohortwatchMonitorFailing"


def scraping(worker, alertmanager, folder):
    """The shipped rules, but a failing monitor is not given minutes to recover."""
    rules = load("prometheus/rules.yml")
    next(rule for rule in rules["groups"][0]["rules"] if rule.get("alert") == FAILING)["for"] = "3s"
    (folder / "rules.yml").write_text(json.dumps(rules))
    return {
        "global": {"scrape_interval": "3s", "evaluation_interval": "1s"},
        "rule_files": [folder / "rules.yml"],
        "scrape_configs": [
            {"job_name": "cohortwatch", "static_configs": [{"targets": [f"127.0.0.1:{worker.port}"]}]}
        ],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
    }


@pytest.mark.timeout(600)
def test_each_broken_monitor_alerts_with_its_cause_and_the_others_keep_reporting(
    kafka, start_prometheus, start_alertmanager, tmp_path
):
    inputs, admin = unique("many"), kafka.admin()
    for side in ("predictions", "labels", "doomed", "framed"):
        kafka.create_topic(f"{inputs}.{side}")
    send(kafka, inputs, *events(range(100), time.time() - 40 * DAY))
    produce(kafka, f"{inputs}.framed", [b"\0\0\0\0\1\0"])
    sound = MONITOR.format(name=inputs, maturity="30d", bucket="1d").replace("shards: 2", "shards: 1")

    def file(name, *replacements):
        text = sound.replace(f"name: {inputs}", f"name: {inputs}-{name}")
        for old, new in replacements:
            text = text.replace(old, new)
        return text

    def own(name, topic):
        return f"cohortwatch.{inputs}-{name}.{topic}"

    with Worker(kafka.address, file("refused"), file("shortened")) as earlier:
        for name in ("refused", "shortened"):
            totals(earlier, f"{inputs}-{name}")
        assert earlier.stop() == 0
    kafka.create_topic(own("misshapen", "cases-changelog"))
    produce(kafka, kafka.create_topic(own("foreign", "facts")), [b"not a record of ours"])
    kafka.create_topic(own("cramped", "counts"), config={"max.message.bytes": "100"})
    from_the_start = {
        "missing": ("does not exist", (".labels", ".later")),
        "refused": ("cannot be mixed", ("bucket: 1d", "bucket: 1h")),
        "shortened": ("--shorten-retention", ("30d", "30m")),
        "misshapen": ("needs compact",),
        "cramped": ("max.message.bytes",),
        "foreign": ("cohortwatch did not write",),
        "topicless": ("needs `labels.topic`", (f"topic: {inputs}.labels, ", "")),
        "registry": ("waiting to read", (".labels,", ".framed, format: registry,")),
    }
    later = {"deleted": [(".labels", ".doomed")], "stateless": [], "damaged": []}
    files = ["name: [", file("0"), file("0")]
    files += [file(name, *changes) for name, (_, *changes) in from_the_start.items()]
    files += [file(name, *changes) for name, changes in later.items()]
    healthy = [f"{inputs}-{number}" for number in range(50 - len(files) + 1)]
    files += [file(number) for number in range(1, len(healthy))]
    causes = {f"{inputs}-{name}": cause for name, (cause, *_) in from_the_start.items()}
    causes |= {"monitor-0.yaml": "not valid YAML", "monitor-2.yaml": "an earlier monitor file has the name"}

    def assert_only_those_fail(worker, cases):
        def alerting():
            alerts = alertmanager.get("/api/v2/alerts", filter=f"alertname={FAILING}", inhibited="false")
            return {alert["labels"]["monitor"]: alert["annotations"]["description"] for alert in alerts}

        def all_said(failing):
            return failing.keys() == causes.keys() and all(causes[name] in failing[name] for name in causes)

        try:
            wait_until(lambda: all_said(worker.failing()), "every cause", 300)
            wait_until(lambda: all_said(alerting()), "an alert with every cause")
        finally:
            print(worker.failing(), alerting())
        since = time.time()
        for name in healthy:
            assert totals(worker, name, since=since) == {"v1": (cases, cases)}
        worker.wait_until_ready()

    alertmanager = start_alertmanager(load("alertmanager/alertmanager.yml"))
    nobody = {"COHORTWATCH_REGISTRY_URL": f"http://127.0.0.1:{free_port()}"}
    with Worker(kafka.address, *files, env=nobody, session_timeout=30) as worker:
        start_prometheus(scraping(worker, alertmanager, tmp_path), reads=[tmp_path])
        assert_only_those_fail(worker, 100)

        doomed = [f"{inputs}.doomed", own("stateless", "cases-changelog")]
        for deletion in admin.delete_topics(doomed).values():
            deletion.result(60)
        produce(kafka, own("damaged", "facts"), [b"\2" + bytes(20)])
        kafka.create_topic(f"{inputs}.later")
        send(kafka, inputs, *events(range(100, 200), time.time() - 40 * DAY))
        del causes[f"{inputs}-missing"]
        causes |= {f"{inputs}-deleted": "doomed does not exist", f"{inputs}-damaged": "damaged"}
        causes[f"{inputs}-stateless"] = "state is gone"
        assert_only_those_fail(worker, 200)
        assert totals(worker, f"{inputs}-missing") == {"v1": (200, 0)}
        assert "Traceback" not in worker.log()
