from tests.deploy.tools import DEPLOY, alerts, run
from tests.services.install import program

CONFIG = DEPLOY / "alertmanager/alertmanager.yml"
RECEIVERS = {
    "PredictionsStopped": "claims-review-pager",
    "ReportsNotShared": "tickets",
    "FindingConfirmed": "claims-review-pager",
    "FindingSuspected": "tickets",
    "Absent": "platform-pager",
    "MonitorFailing": "claims-review-pager",
    "TooFewReplicas": "tickets",
    "MonitorDown": "platform-pager",
    "AsOfStalled": "platform-pager",
    "StillReadingHistory": "tickets",
    "LabelsSilent": "claims-review-pager",
    "JoinRateCollapsed": "claims-review-pager",
    "RejectsRising": "claims-review-pager",
    "InputLost": "claims-review-pager",
}


def receiver(labels):
    pairs = [f"{name}={value}" for name, value in labels.items()]
    return run(program("amtool"), "config", "routes", "test", f"--config.file={CONFIG}", *pairs).strip()


def test_every_alert_reaches_its_receiver():
    reached = {name: receiver({"owner": "claims-review"} | rule["labels"]) for name, rule in alerts().items()}
    assert reached == {f"Cohortwatch{name}": expected for name, expected in RECEIVERS.items()}


def test_a_page_for_an_owner_without_a_route_is_not_lost():
    assert (
        receiver({"owner": "new-team"} | alerts()["CohortwatchFindingConfirmed"]["labels"])
        == "platform-pager"
    )


def test_a_broken_pipeline_inhibits_only_what_it_makes_doubtful(start_alertmanager):
    alertmanager = start_alertmanager(CONFIG.read_text())
    rules = alerts()

    def raise_alert(name, **labels):
        labels |= {"alertname": f"Cohortwatch{name}"} | rules[f"Cohortwatch{name}"]["labels"]
        pairs = [f"{key}={value}" for key, value in labels.items()]
        run(program("amtool"), f"--alertmanager.url={alertmanager.url}", "alert", "add", *pairs)

    raise_alert("MonitorDown", monitor="down")
    raise_alert("LabelsSilent", monitor="silent")
    for monitor in "healthy", "down", "silent":
        raise_alert("FindingConfirmed", monitor=monitor, certainty="confirmed", missing_labels="worst_case")
        raise_alert("FindingConfirmed", monitor=monitor, certainty="confirmed", missing_labels="default")
        raise_alert("FindingSuspected", monitor=monitor, certainty="suspected", missing_labels="worst_case")
    heard = alertmanager.get("/api/v2/alerts", inhibited="false", filter="scope=model")
    assert {tuple(a["labels"][key] for key in ("monitor", "certainty", "missing_labels")) for a in heard} == {
        ("healthy", "confirmed", "worst_case"),
        ("healthy", "confirmed", "default"),
        ("healthy", "suspected", "worst_case"),
        ("silent", "confirmed", "worst_case"),
    }
