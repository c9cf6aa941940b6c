"""Simulated exports, and the timing of whole processes, for audit.py and frames.py."""

import binascii
import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

PEERS = Path(__file__).parents[1] / ".peers"
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "NML_DISABLE_USAGE_LOGGING": "1"}
START = np.datetime64("2025-01-01T00:00:00", "ms")
DAY = 86_400_000


@dataclass(frozen=True)
class Shape:
    rows: int
    suffix: str = ".csv"
    regions: int = 8
    versions: int = 2
    days: int = 90
    classes: int = 0
    unmapped: int = 0  # further columns, which no monitor reads
    designed: bool = False  # predictions have an amount and a customer


def simulate(shape: Shape, seed: int = 0) -> tuple[pa.Table, pa.Table]:
    """Predictions and their labels, each in order of time, with UUIDs and Zipf-sized regions."""
    rng, rows = np.random.default_rng(seed), shape.rows
    digits = np.frombuffer(binascii.hexlify(rng.bytes(16 * rows)), np.uint8).reshape(rows, 32)
    ids = pa.array(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).copy(order="C").view("S36").ravel())
    decided = np.sort(rng.integers(shape.days * DAY, size=rows))
    labelled = decided + rng.integers(5 * DAY, size=rows)
    shares = 1 / np.arange(1, shape.regions + 1)
    truth = rng.integers(shape.classes, size=rows) if shape.classes else (rng.random(rows) < 0.1).astype(int)
    if shape.classes:
        said = {"said": np.where(rng.random(rows) < 0.8, truth, rng.integers(shape.classes, size=rows))}
    else:
        said = {"score": np.clip(rng.normal(0.25 + 0.5 * truth, 0.2), 0, 1).round(6)}
    predictions = {
        "case_id": ids.cast(pa.string()),
        "decided_at": _spelled(decided),
        "model": _named("v", rng.integers(shape.versions, size=rows), shape.versions),
        **said,
        "region": _named("r", rng.choice(shape.regions, rows, p=shares / shares.sum()), shape.regions),
        "age": rng.integers(18, 90, rows),
        **{f"feature_{i}": rng.random(rows).round(4) for i in range(shape.unmapped)},
    }
    if shape.designed:
        predictions["amount"] = rng.lognormal(5, 1, rows).round(2)
        predictions["customer_id"] = _named("c-", rng.integers(rows // 5, size=rows), rows // 5)
    labels = {"case_id": predictions["case_id"], "labelled_at": _spelled(labelled), "genuine": truth}
    return pa.table(predictions), pa.table(labels).take(np.argsort(labelled))


def _named(prefix: str, numbers: np.ndarray, count: int) -> pa.Array:
    return pa.array([f"{prefix}{number}" for number in range(count)]).take(numbers)


def _spelled(milliseconds: np.ndarray) -> pa.Array:
    text = pc.replace_substring(pa.array(START + milliseconds).cast(pa.string()), " ", "T")
    return pc.binary_join_element_wise(text, "Z", "")


def monitor_for(shape: Shape) -> dict:
    decision = {"prediction": "said"} if shape.classes else {"score": "score", "threshold": 0.5}
    watched = {"metric": "accuracy", "min": 0.7} if shape.classes else {"metric": "recall", "min": 0.85}
    return {
        "name": "benchmark",
        "maturity": "7d",
        "bucket": "1d",
        "classes": list(range(shape.classes)),
        "predictions": {"id": "case_id", "time": "decided_at", "version": "model", **decision},
        "labels": {"id": "case_id", "time": "labelled_at", "label": "genuine"},
        "cohorts": {"region": {"values": [f"r{i}" for i in range(shape.regions)]}, "age": {"edges": [40]}},
        "budgets": [watched],
        "comparisons": [{"incumbent": "v0", "challenger": "v1", "metric": "accuracy", "design": "split"}],
    }


def with_everything(monitor: dict) -> dict:
    """Weights with their default rates, clusters, a budget on AUC, and a watch for score shifts."""
    design = {"weight": "amount", "weight_cap": 2000, "cluster": "customer_id"}
    return monitor | {
        "predictions": monitor["predictions"] | design,
        "budgets": [*monitor["budgets"], {"metric": "roc_auc", "min": 0.9}],
        "changes": [{"metric": "score_distribution"}],
    }


def write_exports(shape: Shape, folder: Path) -> None:
    for name, table in zip(("predictions", "labels"), simulate(shape), strict=True):
        path = folder / f"{name}{shape.suffix}"
        if shape.suffix == ".parquet":
            pyarrow.parquet.write_table(table, path)
        elif shape.suffix == ".jsonl":
            table.to_pandas().to_json(path, orient="records", lines=True)
        else:
            with pa.output_stream(path) as stream:
                pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(quoting_style="none"))
    (folder / "monitor.yaml").write_text(json.dumps(monitor_for(shape)))


@dataclass(frozen=True)
class Run:
    output: str
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: int


def timed(command: list, folder: Path, statuses: tuple[int, ...] = (0,), env: Mapping[str, str] = {}) -> Run:
    """A child's peak memory starts at its parent's, so keep the caller small."""
    with TemporaryFile("w+") as out, TemporaryFile("w+") as log:
        started = time.monotonic()
        child = subprocess.Popen(
            command, cwd=folder, env={**os.environ, **NO_TELEMETRY, **env}, stdout=out, stderr=log
        )
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.monotonic() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        log.seek(0)
        if child.returncode not in statuses:
            raise RuntimeError(f"{command} ended with status {child.returncode}:\n{log.read()[-2000:]}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Run(out.read(), usage.ru_utime + usage.ru_stime, wall, peak)


@cache
def peer_python(name: str = "frames") -> Path:
    python = PEERS / name / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", PEERS / name], check=True)
    requirements = Path(__file__).with_name(f"requirements-{name}.txt")
    install = ["--python", python, "install", "--quiet", "--disable-pip-version-check", "-r", requirements]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return python
