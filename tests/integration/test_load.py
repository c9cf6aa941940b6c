"""`cohortwatch load` on Apache Kafka."""

import json
import re
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tests.integration.test_mistakes import DAY, new_monitor, restart, send
from tests.integration.test_worker import after
from tests.integration.topics import read_all
from tests.integration.workers import Worker
from tests.services import wait_until
from tests.streams.cli.commands import run

PARTS = ("frame", "versions", "cohorts", "comparisons", "series", "findings")


def year(now, cases=200_000):
    random = np.random.default_rng(0)
    ids, at = np.arange(cases).astype(str), (now - random.random(cases) * 365 * DAY).astype(np.int64)
    score, labelled = random.random(cases).round(3), at + random.integers(0, 35 * DAY, cases)
    fields = {
        "v": random.choice(["v1", "v2"], cases),
        "region": random.choice(["north", "south", "east"], cases),
    }
    labels = pa.table({"id": ids, "at": labelled, "label": (random.random(cases) < score).astype(int)})
    return pa.table({"id": ids, "at": at, "score": score, **fields}), labels.filter(labelled < now)


def saved(folder, name, tables):
    paths = [folder / f"{name}-{side}.parquet" for side in ("predictions", "labels")]
    for path, table in zip(paths, tables, strict=True):
        pq.write_table(table, path)
    return paths


def spots_of(report):
    """Without the number of labels read. One in both a file and a topic may have been read twice."""
    return [re.sub(r"of [\d,]+ labels", "of the labels", spot) for spot in report["blind_spots"]]


def test_a_year_from_files_and_topics_that_overlap_it_give_the_report_of_audit(kafka, tmp_path):
    (name, monitor), now = new_monitor(kafka), int(time.time())
    config, whole = tmp_path / "monitor.yaml", year(now)
    config.write_text(monitor + "budgets: [{metric: accuracy, min: 0.9}]")
    everything = saved(tmp_path, "all", whole)
    exported = saved(tmp_path, "old", [table.filter(pc.field("at") < now - 3 * DAY) for table in whole])
    target = ["--config", config, "--broker", kafka.address]

    def assert_as_audit(worker):
        report = worker.wait_for_report(name, after(time.time()))
        options = ["--config", config, "--as-of", report["as_of"], "--format", "json"]
        audit = json.loads(run("audit", *everything, *options).out)
        assert audit["findings"]
        for part in PARTS:
            assert report[part] == audit[part], part
        assert spots_of(report) == spots_of(audit)
        return report["intake"], audit["intake"]

    facts = f"cohortwatch.{name}.facts"
    command = [sys.executable, "-m", "cohortwatch_streams", "load", *exported, *target]
    with subprocess.Popen(command) as killed:
        wait_until(lambda: facts in kafka.admin().list_topics(timeout=30).topics and read_all(kafka, facts))
        killed.kill()
    assert run("load", *exported, *target).status == 0
    send(kafka, name, *(table.filter(pc.field("at") >= now - 10 * DAY).to_pylist() for table in whole))

    with Worker(kafka.address, config.read_text()) as worker:
        tallies, audited = assert_as_audit(worker)
        events = [each["predictions"] + each["labels"] - each["duplicates"] for each in (tallies, audited)]
        assert events[0] == events[1]
        assert " 0 cases are new" in run("load", *exported, *target).out
        assert assert_as_audit(worker)[0] == tallies

        fewer = run("load", *saved(tmp_path, "fewer", [whole[0][500:], whole[1]]), *target)
        assert fewer.status == 2 and "fewer cases" in fewer.err and "--allow-fewer" in fewer.err

        config.write_text(config.read_text().replace("[north]", "[north, south]"))
        restart(worker, config.read_text())
        assert run("load", *everything, *target).status == 0
        assert_as_audit(worker)
