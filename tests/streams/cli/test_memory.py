"""A command that runs out of memory says so in one line, wherever the kernel's cap strikes."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from cohortwatch_streams.files.export import blaming

# The cap is counted from what the libraries take to load, which depends on the machine.
SCRIPT = """
import resource, sys
import psutil
import cohortwatch_streams.api
from cohortwatch_streams.cli.main import launch

cap = psutil.Process().memory_info().data + int(sys.argv.pop()) * 10**6
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
launch()
"""


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    path, numbers = tmp_path_factory.mktemp("large") / "cases.csv", np.arange(3_000_000)
    csv.write_csv(pa.table({"id": numbers, "y": numbers % 2, "p": numbers // 2 % 2}), path)
    return path


@pytest.mark.parametrize("megabytes", [60, 200])
def test_audit_under_a_memory_cap(export, megabytes):
    words = ["audit", export, "--id", "id", "--label", "y", "--prediction", "p", str(megabytes)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    ended = subprocess.run(
        [sys.executable, "-c", SCRIPT, *words], env=environment, capture_output=True, text=True
    )
    said = [line for line in ended.stderr.splitlines() if not line.endswith("rows read")]
    assert (ended.returncode, said) == (
        1,
        ["cohortwatch: out of memory; allow it more, or read a shorter period"],
    )


def test_a_file_is_not_blamed_when_its_reader_runs_out_of_memory():
    with pytest.raises(MemoryError), blaming("cases.csv"):
        pa.allocate_buffer(1 << 60)
