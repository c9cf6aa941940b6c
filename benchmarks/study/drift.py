"""Questions to NannyML and Evidently, which run in an environment of their own."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet

from benchmarks.exports import NO_TELEMETRY, peer_python


def peer_answers(question, columns=None):
    with TemporaryDirectory() as folder:
        pyarrow.parquet.write_table(pa.table(columns or {}), Path(folder, "cases.parquet"))
        # Isolated, or this folder's modules would hide the peers' own.
        command = [peer_python("drift"), "-I", Path(__file__).with_name("with_drift_peers.py"), question]
        subprocess.run(command, cwd=folder, env=os.environ | NO_TELEMETRY, check=True)
        return json.loads(Path(folder, "answer.json").read_text())
