"""One incident from Kafka to a pager, through real workers, Prometheus and Alertmanager.

The rules and routes are the shipped ones, with shorter waits and a webhook for each receiver.
"""

import json
import re
import time
from urllib.parse import parse_qs, urlsplit

from tests.deploy.tools import DEPLOY, interpolated, load
from tests.integration.on_call import REGIONS, feeding, webhook
from tests.integration.workers import Worker
from tests.services import wait_until
from tests.streams.render.browsers import browser  # noqa: F401

NAME = "on-call"
MONITOR = f"""
name: {NAME}
owner: claims-review
maturity: 3s
retention: 10m
shards: 2
predictions: {{topic: {NAME}.predictions, id: id, time: at, version: version, score: score, threshold: 0.5}}
labels: {{topic: {NAME}.labels, id: id, time: at, label: genuine}}
cohorts:
  region: {{values: [{", ".join(REGIONS)}]}}
metrics: [false_negative_rate]
budgets: [{{metric: false_negative_rate, max: 0.2}}]
comparisons: [{{incumbent: v1, challenger: v2, metric: false_negative_rate, tolerance: 0.01}}]
"""
TOKEN = {"Authorization": "Bearer secret"}
EVIDENCE = re.compile(
    r"Estimate (\S+) \((\d+) / (\d+) cases\), interval (\S+) to (\S+)\. Cases without a label: 0\. "
    r"Budget: 0\.2\. Decisions from 20.+ UTC to 20.+ UTC\."
)


def routes_to(url):
    config = load("alertmanager/alertmanager.yml")
    config["route"]["routes"][0] |= {"group_wait": "8s", "group_interval": "1s"}
    for receiver in config["receivers"]:
        receiver["webhook_configs"] = [{"url": url}]
    return config


def scraping(workers, alertmanager, folder):
    rules = load("prometheus/rules.yml")
    next(r for r in rules["groups"][0]["rules"] if r.get("alert") == "CohortwatchMonitorDown")["for"] = "15s"
    (folder / "rules.yml").write_text(json.dumps(rules).replace(":8470/", f":{workers[0].port}/"))
    config = load("prometheus/prometheus.yml")
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(folder / "rules.yml")]
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager.address]}]
    config["scrape_configs"][0] |= {
        "static_configs": [{"targets": [f"127.0.0.1:{worker.port}" for worker in workers]}],
        "authorization": {"credentials": "secret"},
    }
    return config


def dashboard_queries_without_data(prometheus):
    """Fills in each variable as Grafana would, from its own query, and runs every panel's queries."""
    wanted = {"grouping": "region", "cohort": "region=north", "version": "v1"}
    empty = []
    for path in sorted(DEPLOY.glob("grafana/dashboards/*.json")):
        dashboard, chosen = json.loads(path.read_text()), {}
        for variable in dashboard["templating"]["list"][1:]:
            selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            found = {row["metric"][label] for row in prometheus.query(interpolated(selector, chosen))}
            chosen[label] = wanted.get(label, min(found))
            assert chosen[label] in found
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                rows = prometheus.query(interpolated(target["expr"], chosen))
                legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
                if not rows or any(r["value"][1] == "NaN" or not legend <= set(r["metric"]) for r in rows):
                    empty.append((path.name, target["expr"]))
    return empty


def test_an_incident(kafka, redis, cleanup, start_prometheus, start_alertmanager, tmp_path, browser):  # noqa: F811
    for topic in "predictions", "labels":
        kafka.create_topic(f"{NAME}.{topic}", 2)
    environment = {"COHORTWATCH_TOKEN": "secret"}
    workers = [
        cleanup.enter_context(Worker(kafka.address, MONITOR, redis=redis.url, env=environment)) for _ in "ab"
    ]
    cleanup.callback(lambda: print(*(worker.log() for worker in workers)))
    failing = cleanup.enter_context(feeding(kafka.address, NAME))
    url, received = cleanup.enter_context(webhook())
    alertmanager = start_alertmanager(routes_to(url))
    prometheus = start_prometheus(scraping(workers, alertmanager, tmp_path), reads=[tmp_path])

    def notified(alert):
        return [note for note in received if note["groupLabels"]["alertname"] == f"Cohortwatch{alert}"]

    def evaluated_since(moment):
        return prometheus.query(f"cohortwatch_as_of_timestamp_seconds > {moment}")

    for worker in workers:
        worker.wait_until_ready()
    wait_until(lambda: prometheus.query("cohortwatch_metric_denominator > 500"), "healthy cases to mature")
    assert not prometheus.query("cohortwatch_finding")

    # Two regions fail, and their owner gets one page.
    failing |= {"north", "east"}
    (page,) = wait_until(lambda: notified("FindingConfirmed"), "the page")
    assert (page["receiver"], page["status"]) == ("claims-review-pager", "firing")
    assert page["groupLabels"]["owner"] == "claims-review"
    assert {alert["annotations"]["summary"] for alert in page["alerts"]} == {
        f"{NAME}, version v1: false_negative_rate in region={region} is outside its budget"
        for region in failing
    }
    tab = browser.new_page(http_credentials={"username": "anyone", "password": "secret"})
    for alert in page["alerts"]:
        text = alert["annotations"]
        estimate, misses, cases, lower, upper = map(float, EVIDENCE.fullmatch(text["description"]).groups())
        assert abs(misses / cases - estimate) < 0.001
        assert lower < estimate < upper and estimate > 0.2
        runbook = urlsplit(text["runbook_url"])
        assert f'id="{runbook.fragment}"'.encode() in workers[0].get(runbook.path)[1]
        # The link opens that very finding, with its trend, on the worker that evaluates and on the other.
        for worker in workers:
            tab.goto(text["status_url"].replace(f":{workers[0].port}/", f":{worker.port}/"))
            region = alert["labels"]["cohort"].replace("=", " ")
            assert tab.inner_text("h1") == f"False-negative rate of v1 is outside its budget for {region}"
            assert tab.inner_text("#explain").endswith(alert["labels"]["finding"])
            assert tab.locator("#trend canvas").count() == 1
        # Alertmanager reads the matchers of its link for a silence as those of just this alert.
        (matchers,) = parse_qs(tab.get_attribute("#silence", "href").partition("?")[2])["filter"]
        (matched,) = alertmanager.get("/api/v2/alerts", filter=matchers.strip("{}").split(","))
        assert matched["fingerprint"] == alert["fingerprint"]
    tab.close()
    assert dashboard_queries_without_data(prometheus) == []

    # The worker that evaluates is killed and comes back.
    (owner,) = (worker for worker in workers if b"cohortwatch_finding{" in worker.get("/metrics", TOKEN)[1])
    owner.stop(kill=True)
    wait_until(lambda: not prometheus.query("cohortwatch_finding"), "the finding to leave the metrics")
    owner.start().wait_until_ready()
    recovered = time.time()
    wait_until(lambda: evaluated_since(recovered + 3), "evaluation to go on")
    assert notified("FindingConfirmed") == [page]
    firing = alertmanager.get("/api/v2/alerts", filter="scope=model")
    assert {(a["fingerprint"], a["startsAt"][:19]) for a in firing} == {
        (a["fingerprint"], a["startsAt"][:19]) for a in page["alerts"]
    }

    failing.clear()
    wait_until(lambda: notified("FindingConfirmed")[-1]["status"] == "resolved", "the page to resolve")
    alerts = [alert for note in notified("FindingConfirmed") for alert in note["alerts"]]
    assert len({(alert["fingerprint"], alert["startsAt"]) for alert in alerts}) == 2

    received.clear()
    assert [worker.stop() for worker in workers] == [0, 0]
    down = wait_until(
        lambda: [n for n in notified("MonitorDown") if n["status"] == "firing"], "the second page"
    )
    assert down[0]["receiver"] == "platform-pager"
    assert down[0]["commonAnnotations"]["summary"] == f"{NAME} is not being evaluated"
