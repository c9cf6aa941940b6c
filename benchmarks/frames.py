"""The Python API beside Evidently and Fairlearn on one pandas frame: python -m benchmarks.frames

Each tool gives the miss rate, false-positive rate, precision and accuracy, overall and by region, and the
miss rates must agree. Only cohortwatch gives intervals. Imports, loading and a short warm-up are not timed.
"""

import argparse
import json
import math
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd


def with_cohortwatch(frame):
    import cohortwatch

    metrics = ["false_negative_rate", "false_positive_rate", "precision", "accuracy"]
    report = cohortwatch.audit(frame, by="region", label="genuine", prediction="flagged", metrics=metrics)
    rows = (row for row in report.cohorts if row.cohort and row.eligible)
    return {row.cohort["region"]: row.metrics["false_negative_rate"].estimate for row in rows}


def with_fairlearn(frame):
    from fairlearn.metrics import MetricFrame, false_negative_rate, false_positive_rate
    from sklearn.metrics import accuracy_score, precision_score

    metrics = [false_negative_rate, false_positive_rate, precision_score, accuracy_score]
    result = MetricFrame(
        metrics={metric.__name__: metric for metric in metrics},
        y_true=frame.genuine,
        y_pred=frame.flagged,
        sensitive_features=frame.region,
    )
    return result.by_group["false_negative_rate"].to_dict()


def with_evidently(frame):
    from evidently import BinaryClassification, DataDefinition, Dataset, Report
    from evidently.metrics import FNR, FPR, Accuracy, Precision

    task = BinaryClassification(target="genuine", prediction_labels="flagged")
    definition = DataDefinition(classification=[task], categorical_columns=["genuine", "flagged"])

    def miss_rate(rows):
        data = Dataset.from_pandas(rows[["genuine", "flagged"]], data_definition=definition)
        return Report([FNR(), FPR(), Precision(), Accuracy()]).run(data).dict()["metrics"][0]["value"]

    miss_rate(frame)
    return {region: miss_rate(rows) for region, rows in frame.groupby("region")}


def with_duckdb(frame):
    import duckdb

    query = """
        SELECT region, avg(1 - flagged) FILTER (genuine = 1), avg(flagged) FILTER (genuine = 0),
               avg(genuine) FILTER (flagged = 1), avg((flagged = genuine)::INT)
        FROM frame GROUP BY ROLLUP (region)
    """
    return {region: rate for region, rate, *_ in duckdb.sql(query).fetchall() if region}


TOOLS = {
    "cohortwatch": with_cohortwatch,
    "Evidently": with_evidently,
    "Fairlearn": with_fairlearn,
    "DuckDB": with_duckdb,
}


def measure(tool: str) -> None:
    frame, costs = pd.read_parquet("frame.parquet"), []
    TOOLS[tool](frame.head(5000))
    for _ in range(3):
        cpu, wall = time.process_time(), time.monotonic()
        rates = TOOLS[tool](frame)
        costs.append((time.process_time() - cpu, time.monotonic() - wall))
    print(json.dumps([*min(costs), rates]))


def compare(rows: int) -> None:
    from benchmarks.exports import Shape, peer_python, simulate, timed

    predictions, labels = (table.to_pandas() for table in simulate(Shape(rows)))
    frame = predictions.merge(labels).assign(flagged=lambda f: (f.score >= 0.5).astype(int))
    peers, results = peer_python(), {}
    with TemporaryDirectory() as folder:
        frame[["region", "genuine", "flagged"]].to_parquet(Path(folder) / "frame.parquet")
        for tool in TOOLS:
            python = sys.executable if tool == "cohortwatch" else peers
            run = timed([python, "-P", Path(__file__).resolve(), "--tool", tool], Path(folder))
            results[tool] = json.loads(run.output.splitlines()[-1])
    our_cpu, _, our_rates = results["cohortwatch"]
    print(f"| {rows:,} rows, best of 3 | CPU s | Wall s | Times cohortwatch's CPU |\n|---|---|---|---|")
    for tool, (cpu, wall, rates) in results.items():
        if not all(math.isclose(rates[region], rate) for region, rate in our_rates.items()):
            raise RuntimeError(f"{tool} gives other miss rates")
        print(f"| {tool} | {cpu:.2f} | {wall:.2f} | {cpu / our_cpu:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--tool", choices=TOOLS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    measure(arguments.tool) if arguments.tool else compare(arguments.rows)
