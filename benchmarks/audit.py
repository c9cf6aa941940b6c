"""Times the file commands as whole processes, start-up included: python -m benchmarks.audit

First `audit` on CSV at growing sizes, beside a bare DuckDB join that checks its counts. Then `audit` with
weights, clusters, AUC and score shift, beside that of 0.1.0 without them. Then every command on exports of
other shapes. An event is one prediction or one label.
"""

import argparse
import compileall
import json
import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.exports import Run, Shape, monitor_for, peer_python, timed, with_everything, write_exports
from tests.integration.workers import checked_out

AS_OF = "2026-06-01"
FIRST_RELEASE = "5b211d4"
COHORTWATCH = [sys.executable, "-m", "cohortwatch_streams"]
# No duplicates, corrections, maturity, time buckets or intervals: the least that any tool must do.
DUCKDB = """
import duckdb, json
duckdb.sql("SET enable_progress_bar = false; SET autoinstall_known_extensions = false")
print(json.dumps(duckdb.sql('''
    SELECT model, region, count(*) FILTER (score >= 0.5 AND genuine = 1), count(*)
    FROM 'predictions.csv' JOIN 'labels.csv' USING (case_id) GROUP BY ALL
''').fetchall()))
"""


@contextmanager
def exported(shape: Shape) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        writer = multiprocessing.get_context("spawn").Process(
            target=write_exports, args=(shape, Path(folder))
        )
        writer.start()
        writer.join()
        yield Path(folder)


def command(name: str, shape: Shape, folder: Path) -> Run:
    files = [f"predictions{shape.suffix}", f"labels{shape.suffix}"]
    options = {
        "audit": ["--config", "monitor.yaml", "--format", "json", "--as-of", AS_OF],
        "init": [] if shape.classes else ["--positive", "1"],
    }.get(name, ["--config", "monitor.yaml"])
    return timed([*COHORTWATCH, name, *files, *options], folder, (0, 3, 4) if name == "gate" else (0,))


def scaling(rows: int) -> None:
    python = peer_python()
    print("| Predictions | CPU s | Wall s | Events per CPU-s | Peak MB | DuckDB CPU s | Times DuckDB's |")
    print("|---|---|---|---|---|---|---|")
    for shape in (Shape(rows // 4), Shape(rows // 2), Shape(rows)):
        with exported(shape) as folder:
            ours, join = command("audit", shape, folder), timed([python, "-c", DUCKDB], folder)
        counted = [
            [c["version"], c["cohort"]["region"], c["true_positives"], c["mature"]]
            for c in json.loads(ours.output)["cohorts"]
            if "region" in c["cohort"] and c["eligible"]
        ]
        if sorted(counted) != sorted(json.loads(join.output)):
            raise RuntimeError("audit and DuckDB count differently")
        print(
            f"| {shape.rows:,} | {ours.cpu_seconds:.1f} | {ours.wall_seconds:.1f} "
            f"| {2 * shape.rows / ours.cpu_seconds:,.0f} | {ours.peak_bytes / 1e6:,.0f} "
            f"| {join.cpu_seconds:.1f} | {ours.cpu_seconds / join.cpu_seconds:.1f} |",
            flush=True,
        )


def release(rows: int, turns: int = 3) -> None:
    print("\n| Predictions | 0.1.0, CPU s | This one | With everything | Times 0.1.0's | Each turn |")
    print("|--:|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as sources:
        first = checked_out(FIRST_RELEASE, sources)
        # As an installation does, or each start would compile all the source.
        for tree, package in product((sources, Path(__file__).parents[1]), ("operators", "streams")):
            compileall.compile_dir(Path(tree, package), quiet=1)
        for shape in (
            Shape(rows // 100, designed=True),
            Shape(rows // 10, designed=True),
            Shape(rows, designed=True),
        ):
            with exported(shape) as folder:
                (folder / "everything.yaml").write_text(json.dumps(with_everything(monitor_for(shape))))
                audit = [
                    *COHORTWATCH,
                    "audit",
                    "predictions.csv",
                    "labels.csv",
                    "--format",
                    "json",
                    "--config",
                ]
                kinds = [("monitor.yaml", first), ("monitor.yaml", {}), ("everything.yaml", {})]
                runs = [[timed([*audit, file], folder, env=env) for file, env in kinds] for _ in range(turns)]
            if len({_confusion(run) for turn in runs for run in turn}) > 1:
                raise RuntimeError("the two releases count differently")
            seconds = [[run.cpu_seconds for run in turn] for turn in runs]
            old, plain, everything = map(median, zip(*seconds, strict=True))
            each = ", ".join(f"{turn[-1] / turn[0]:.2f}" for turn in seconds)
            cells = " | ".join(f"{figure:.2f}" for figure in (old, plain, everything, everything / old))
            print(f"| {shape.rows:,} | {cells} | {each} |", flush=True)


def _confusion(run: Run) -> frozenset:
    rows = json.loads(run.output)["cohorts"]
    counts = ("true_positives", "false_negatives", "false_positives", "true_negatives")
    return frozenset((row["version"], str(row["cohort"]), *map(row.get, counts)) for row in rows)


def shapes(rows: int, commands: list[str]) -> None:
    print(f"\n| CPU-seconds | Predictions | {' | '.join(commands)} | Peak MB |")
    print("|---" * (len(commands) + 3) + "|")
    for title, shape in {
        "small": Shape(1000),
        "CSV": Shape(rows),
        "gzipped CSV": Shape(rows, ".csv.gz"),
        "JSON Lines": Shape(rows, ".jsonl"),
        "Parquet": Shape(rows, ".parquet"),
        "100 more columns": Shape(rows // 5, unmapped=100),
        "300 skewed cohorts": Shape(rows, regions=300),
        "20 versions": Shape(rows, versions=20),
        "500 days": Shape(rows, days=500),
        "10 classes": Shape(rows, classes=10),
    }.items():
        with exported(shape) as folder:
            runs = [command(name, shape, folder) for name in commands]
        cells = " | ".join(f"{run.cpu_seconds:.1f}" for run in runs)
        peak = max(run.peak_bytes for run in runs) / 1e6
        print(f"| {title} | {shape.rows:,} | {cells} | {peak:,.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000, help="the other shapes get a tenth")
    parser.add_argument("--only", choices=["scaling", "release", "shapes"])
    parser.add_argument("--commands", nargs="+", default=["audit", "gate", "backtest", "init"])
    arguments = parser.parse_args()
    if arguments.only in (None, "scaling"):
        scaling(arguments.rows)
    if arguments.only in (None, "release"):
        release(arguments.rows)
    if arguments.only in (None, "shapes"):
        shapes(arguments.rows // 10, arguments.commands)
