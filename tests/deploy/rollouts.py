"""What Argo Rollouts and Flagger send, and what they make of the answers.

Neither controller runs here. The rules are those of their sources: Argo's `analysis/analysis.go` and
`metricproviders/webmetric`, and Flagger's `pkg/controller/scheduler.go` and `webhook.go`.
"""

import json
from base64 import b64encode
from collections import Counter
from http.client import HTTPConnection
from urllib.parse import urlsplit


def post(port, url, body, headers=()):
    """To a worker on this machine, whatever host the URL names. None if it is down."""
    url, connection = urlsplit(url), HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST", f"{url.path}?{url.query}".rstrip("?"), json.dumps(body), dict(headers))
        response = connection.getresponse()
        return response.status, response.read()
    except ConnectionError:
        return None, b""
    finally:
        connection.close()


class AnalysisRun:
    def __init__(self, template, **arguments):
        (metric,) = template["spec"]["metrics"]
        text = json.dumps(metric)
        for name, value in arguments.items():
            text = text.replace(f"{{{{args.{name}}}}}", json.dumps(value)[1:-1])
        self.metric, self.seen = json.loads(text), Counter()

    def measure(self, port, times=1):
        """The run's phase after that many measurements like the next."""
        metric, seen, web = self.metric, self.seen, self.metric["provider"]["web"]
        assert web["method"] == "POST"
        status, body = post(port, web["url"], web["jsonBody"])
        if status != 200:
            seen["errors in a row"] += times
        else:
            result = json.loads(body)[web["jsonPath"].strip("{$.}")]
            met = [
                kind
                for kind in ("failure", "success")
                if metric[f"{kind}Condition"] == f'result == "{result}"'
            ]
            seen[(*met, "inconclusive")[0]] += times
            seen["errors in a row"] = 0
        for phase, count, limit in [
            ("Error", seen["errors in a row"], metric.get("consecutiveErrorLimit", 4)),
            ("Inconclusive", seen["inconclusive"], metric.get("inconclusiveLimit", 0)),
            ("Failed", seen["failure"], metric.get("failureLimit", 0)),
        ]:
            if count > limit:
                return phase
        enough = metric.get("consecutiveSuccessLimit")
        ended = (enough and seen["success"] >= enough) or (status == 200 and "interval" not in metric)
        return "Successful" if ended else "Running"


def canary_step(canary, port):
    """What becomes of a canary at its last weight. A hook passes on a status up to 202."""

    def passes(kind):
        (hook,) = (hook for hook in canary["spec"]["analysis"]["webhooks"] if hook["type"] == kind)
        url = urlsplit(hook["url"])
        basic = "Basic " + b64encode(f"{url.username}:{url.password}".encode()).decode()
        status, _ = post(port, hook["url"], {"name": canary["metadata"]["name"]}, {"Authorization": basic})
        return status is not None and status <= 202

    return "rolled back" if passes("rollback") else "promoted" if passes("confirm-promotion") else "waiting"
