"""Write the Prometheus rules and the Grafana dashboards: python -m deploy.generate"""

import argparse
import io
import json
from pathlib import Path

from ruamel.yaml import YAML

from deploy.generate.dashboards import dashboards
from deploy.generate.rules import rule_groups

WORKER_URL = "http://127.0.0.1:8470"


def generated(worker_url: str = WORKER_URL, runbook_url: str | None = None) -> dict[str, str]:
    """The text of each file, by its path under deploy/."""
    worker_url = worker_url.rstrip("/")
    rules, yaml = io.StringIO(), YAML()
    yaml.width = 10_000
    rules.write("# Written by `python -m deploy.generate` from deploy/generate/rules.py.\n")
    yaml.dump({"groups": rule_groups(worker_url, runbook_url or f"{worker_url}/runbook")}, rules)
    return {"prometheus/rules.yml": rules.getvalue()} | {
        f"grafana/dashboards/{board['uid']}.json": json.dumps(board, indent=1) + "\n"
        for board in dashboards()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m deploy.generate", description=__doc__)
    parser.add_argument("--worker-url", default=WORKER_URL, help="where people reach the workers")
    parser.add_argument("--runbook-url", help="where docs/runbook.md is published (default: on the workers)")
    parser.add_argument("--into", type=Path, default=Path(__file__).parents[1], help="default: deploy/")
    arguments = parser.parse_args()
    for name, text in generated(arguments.worker_url, arguments.runbook_url).items():
        (arguments.into / name).parent.mkdir(parents=True, exist_ok=True)
        (arguments.into / name).write_text(text, encoding="utf-8")
