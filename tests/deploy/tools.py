import subprocess
from pathlib import Path

from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=ROOT, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def load(path):
    return YAML(typ="safe").load(DEPLOY / path)


def alerts():
    return {r["alert"]: r for r in load("prometheus/rules.yml")["groups"][0]["rules"] if "alert" in r}
