"""The product as a user gets it: installed in a clean environment, and run far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.streams.cli.commands import ADULT, ADULT_FILES, run

ROOT = Path(__file__).parents[2]


def call(*words, cwd):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, folder):
    """Without the test tools, so that an undeclared dependency shows."""
    call(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    pip = [sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--no-compile"]
    call(*pip, "-c", ROOT / "constraints.txt", requirement, cwd=folder)
    return folder / "venv/bin/cohortwatch"


IMPORT_EVERYTHING = """
import importlib, pkgutil, cohortwatch, cohortwatch_streams
for package in (cohortwatch, cohortwatch_streams):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
"""


@pytest.mark.timeout(900)
def test_a_wheel_holds_every_file_and_declares_every_dependency(tmp_path):
    call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    sources = call("git", "ls-files", "operators", "streams", cwd=ROOT).splitlines()
    assert {path.partition("/")[2] for path in sources} <= set(zipfile.ZipFile(wheel).namelist())

    command = install(wheel, tmp_path)
    call(command.with_name("python"), "-c", IMPORT_EVERYTHING, cwd=tmp_path)
    shutil.copytree(ADULT, tmp_path / "adult")
    files = ["adult/predictions.csv", "adult/labels.csv", "--config", "adult/monitor.yaml"]
    report = json.loads(call(command, "audit", *files, "--format", "json", cwd=tmp_path))
    assert report["cohorts"] == run("audit", *ADULT_FILES, "--format", "json").json()["cohorts"]
    assert "<html" in call(command, "audit", *files, "--format", "html", cwd=tmp_path)
