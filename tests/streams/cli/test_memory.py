"""A command that runs out of memory says so in one line."""

import subprocess
import sys

from tests.streams.cli.commands import ADULT

# The cap is set once the files are read, since where it strikes before that depends on the machine.
SCRIPT = """
import resource
import numpy as np
from cohortwatch.report.build import Reporter
from cohortwatch_streams.cli.main import launch

def report(*arguments, **options):
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    np.ones(1 << 30)

Reporter.report = report
launch()
"""


def test_audit_under_a_memory_cap():
    words = ["audit", "predictions.csv", "labels.csv", "--config", "monitor.yaml"]
    ended = subprocess.run([sys.executable, "-c", SCRIPT, *words], cwd=ADULT, capture_output=True, text=True)
    assert ended.returncode == 1
    assert (
        ended.stderr.splitlines()[-1].startswith("cohortwatch: out of memory")
        and "Traceback" not in ended.stderr
    )
