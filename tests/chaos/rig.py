"""Kafka, Redis, three workers and a feed."""

import time
from collections import Counter
from contextlib import ExitStack
from datetime import datetime
from random import Random

from cohortwatch.monitor.parse import parse_monitor
from tests.chaos import checks
from tests.chaos.faults import EACH_KIND, MIX
from tests.chaos.feed import Feed
from tests.integration.workers import Worker
from tests.services import Kafka, Redis

NAME = "chaos"
MONITOR = f"""
name: {NAME}
maturity: 4s
retention: 45s
shards: 6
predictions: {{topic: decisions, id: id, time: at, version: v, score: s, threshold: 0.5}}
labels: {{topic: outcomes, id: id, time: at, label: y}}
cohorts:
  region: {{values: [north, south]}}
  age: {{edges: [40]}}
metrics: [false_negative_rate]
budgets:
  - {{metric: false_negative_rate, max: 0.3}}
"""
# Compaction every few seconds, so that recovery meets it.
EAGERLY_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": "3000",
    "min.cleanable.dirty.ratio": "0.01",
    "delete.retention.ms": "5000",
}


class Rig:
    SESSION_SECONDS = 3

    def __init__(self, stack, seed):
        self._stack, self.random = stack, Random(seed)
        self.monitor = parse_monitor(MONITOR)
        self.kafka = stack.enter_context(Kafka({"log.cleaner.backoff.ms": 1000}))
        self.redis = stack.enter_context(Redis())
        topics = [self.kafka.create_topic("decisions", 3), self.kafka.create_topic("outcomes", 2)]
        self.kafka.create_topic(f"cohortwatch.{NAME}.cases-changelog", self.monitor.shards, EAGERLY_COMPACTED)
        self.kafka.create_topic(f"cohortwatch.{NAME}.findings-changelog", 1, EAGERLY_COMPACTED)
        self.workers, self.every_worker, self.exits, self.findings_seen = [], [], [], set()
        for _ in range(3):
            self.add_worker()
        for worker in self.workers:
            worker.wait_until_ready()
        self.feed = Feed(self.kafka, topics, seed)
        stack.callback(self.feed.stopping.set)
        self.feed.start()

    def add_worker(self):
        worker = Worker(
            self.kafka.address, MONITOR, redis=self.redis.url, session_timeout=self.SESSION_SECONDS
        )
        self.workers.append(self._stack.enter_context(worker))
        self.every_worker.append(worker)

    def pick(self):
        return self.random.choice(self.workers)

    def supervise(self):
        """Restart workers that gave up, as an orchestrator would, and note what they show."""
        for worker in self.workers:
            if not worker.running:
                self.exits.append(worker.log().splitlines()[-1])
                worker.start()
        if report := self.pick().report(NAME):
            self.findings_seen |= {finding["id"] for finding in report["findings"]}
        return report

    def settle(self):
        """The report once every committed event is mature."""
        self.feed.stopping.set()
        self.feed.join(120)
        assert not self.feed.is_alive()
        mature, deadline = time.time() + 7, time.monotonic() + 120
        while time.monotonic() < deadline:
            report = self.supervise()
            if report and report["as_of"] and datetime.fromisoformat(report["as_of"]).timestamp() > mature:
                return report
            time.sleep(0.5)
        raise TimeoutError("as_of never passed the end of the feed")


def run(faults, seed, say=print):
    """Every kind of fault once, then a mix. Returns what was checked."""
    with ExitStack() as stack:
        rig = Rig(stack, seed)
        schedule = EACH_KIND + rig.random.choices(MIX, k=max(0, faults - len(EACH_KIND)))
        rig.random.shuffle(schedule)
        for number, fault in enumerate(schedule, 1):
            # Some faults fall while the last is still being recovered from.
            time.sleep(rig.random.choice([0.5, 2, 3, 6]))
            rig.supervise()
            say(f"{number:3} {fault.__name__}")
            fault(rig)
        report = rig.settle()
        assert all(worker.stop() == 0 for worker in rig.workers)
        logs = "".join(worker.log() for worker in rig.every_worker)
        assert "Traceback" not in logs, logs
        return {
            "faults": dict(Counter(fault.__name__ for fault in schedule)),
            "events": len(rig.feed.predictions) + len(rig.feed.labels),
            "aborted transactions": rig.feed.aborted,
            "writers fenced": logs.count("reading it again"),
            "workers that gave up": rig.exits,
            **checks.counts(rig, report),
            **checks.alerts(rig, report),
        }
