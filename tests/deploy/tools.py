import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/cohortwatch"


def run(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(
            f"{command[0]} is not installed; `make test` fetches it where there is micromamba or conda"
        )
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=ROOT, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def load(path):
    return YAML(typ="safe").load(DEPLOY / path)


def alerts():
    return {r["alert"]: r for r in load("prometheus/rules.yml")["groups"][0]["rules"] if "alert" in r}


def compose_services():
    return json.loads(run("docker-compose", "config", "--format=json"))["services"]


def render_chart(values):
    """The manifests of a release named cohortwatch, by kind and name."""
    text = run("helm", "template", "cohortwatch", CHART, "--values=-", input=json.dumps(values))
    return {(m["kind"], m["metadata"]["name"]): m for m in YAML(typ="safe").load_all(text) if m}


def interpolated(query, chosen):
    """As Grafana fills in variables of the `raw` format, which is the only one that the queries may use."""
    assert "$" not in re.sub(r"\${\w+:raw}", "", query), query
    return re.sub(r"\${(\w+):raw}", lambda found: chosen[found[1]], query)
