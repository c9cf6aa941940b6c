"""Three Kafka brokers, Redis, three workers and a feed."""

import re
import signal
import time
from collections import Counter
from contextlib import ExitStack
from datetime import datetime
from random import Random

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from cohortwatch.monitor.parse import parse_monitor
from tests.chaos import checks
from tests.chaos.faults import EACH_KIND, MIX
from tests.chaos.feed import Feed
from tests.integration.workers import Worker
from tests.services import Redis
from tests.services.kafka import KafkaCluster

NAME = "chaos"
MONITOR = f"""
name: {NAME}
maturity: {{maturity}}s
retention: {{retention}}s
bucket: 1s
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
    "segment.ms": "3000",
    "min.cleanable.dirty.ratio": "0.01",
    "delete.retention.ms": "5000",
}


def new_cluster():
    return KafkaCluster({"log.cleaner.backoff.ms": 1000})


class Rig:
    SESSION_SECONDS = 3

    def __init__(self, stack, seed, cluster):
        self._stack, self.random = stack, Random(seed)
        self.group, self.maturity, self.retention = f"cohortwatch.{NAME}", 4, 15
        self.kafka = cluster
        self.redis = stack.enter_context(Redis())
        topics = [self.kafka.create_topic("decisions", 3), self.kafka.create_topic("outcomes", 2)]
        self.workers, self.every_worker, self.exits, self.findings_seen = [], [], [], set()
        self.stalls = []
        for _ in range(3):
            self.add_worker()
        for worker in self.workers:
            worker.wait_until_ready()
        self._compact_eagerly()
        self.feed = Feed(self.kafka, topics, seed)
        stack.callback(self.feed.stopping.set)
        self.feed.start()
        # Some cases are closed from the start, since closing waits for minutes after each outage.
        time.sleep(self.retention + 4)

    def _compact_eagerly(self):
        admin, change = self.kafka.admin(), {"incremental_operation": AlterConfigOpType.SET}
        entries = [ConfigEntry(key, value, **change) for key, value in EAGERLY_COMPACTED.items()]
        for topic in ("cases-changelog", "findings-changelog"):
            resource = ConfigResource("topic", f"{self.group}.{topic}", incremental_configs=entries)
            admin.incremental_alter_configs([resource])[resource].result(60)

    @property
    def monitor(self):
        return parse_monitor(self.file())

    def file(self):
        return MONITOR.replace("{maturity}", str(self.maturity)).replace("{retention}", str(self.retention))

    def new_worker(self, text, *arguments):
        options = {"redis": self.redis.url, "session_timeout": self.SESSION_SECONDS, "arguments": arguments}
        return Worker(self.kafka.address, text, **options)

    def add_worker(self, clock=None):
        worker = self.new_worker(self.file(), "--shorten-retention")
        self.workers.append(self._stack.enter_context(worker.set_clock(clock) if clock else worker))
        self.every_worker.append(worker)
        return worker

    def remove_worker(self, worker):
        self.workers.remove(worker)
        # A worker that is still starting has no handler yet, and nothing to hand over.
        assert worker.stop() in (0, -signal.SIGTERM), worker.log()

    def change_file(self, **durations):
        """A rolling restart."""
        vars(self).update(durations)
        for worker in self.workers:
            worker.configs[0].write_text(self.file())
            worker.stop(kill=self.random.random() < 0.3)
            worker.start()
            time.sleep(self.random.uniform(0, 2))

    def leader_of_state(self):
        return self.kafka.brokers[
            self.random.choice(self.kafka.partitions(f"{self.group}.cases-changelog")).leader
        ]

    def logs(self):
        return "".join(worker.log() for worker in self.every_worker)

    def wait_for_progress(self, seconds=180):
        """How long it took until `as_of` passed the present."""
        began = time.time()
        while time.time() < began + seconds:
            report = self.supervise()
            if report and report["as_of"] and _seconds(report["as_of"]) > began + 1:
                return time.time() - began
            time.sleep(0.5)
        raise TimeoutError(f"as_of has stalled for {seconds} s")

    def pick(self):
        return self.random.choice(self.workers)

    def supervise(self):
        """Restart workers that gave up, as an orchestrator would, and note what they show."""
        for worker in self.workers:
            if not worker.running:
                self.exits.append(worker.log().splitlines()[-1])
                worker.start()
        if report := self.pick().report(NAME):
            assert not report["as_of"] or _seconds(report["as_of"]) < time.time() + 1
            self.findings_seen |= {finding["id"] for finding in report["findings"]}
        return report

    def settle(self):
        """The report once every committed event is mature."""
        time.sleep(max(max(self.feed.silent_until) - time.time(), 0))
        self.feed.stopping.set()
        self.feed.join(120)
        assert not self.feed.is_alive()
        mature, deadline = time.time() + 9, time.monotonic() + 120
        while time.monotonic() < deadline:
            report = self.supervise()
            if report and report["as_of"] and _seconds(report["as_of"]) > mature:
                return report
            time.sleep(0.5)
        raise TimeoutError("as_of never passed the end of the feed")


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


def run(faults, seed, say=print, kinds=EACH_KIND, cluster=None):
    """Each of the kinds of fault once, then a mix. Returns what was checked."""
    with ExitStack() as stack:
        rig, began = Rig(stack, seed, cluster or stack.enter_context(new_cluster())), time.monotonic()
        checks.replicas(rig)
        schedule = kinds + rig.random.choices(MIX, k=max(0, faults - len(kinds)))
        rig.random.shuffle(schedule)
        for number, fault in enumerate(schedule, 1):
            # Some faults fall while the last is still being recovered from.
            time.sleep(rig.random.choice([0.5, 2, 3, 6]) if faults > len(kinds) else 0.5)
            rig.supervise()
            say(f"{number:3} {time.monotonic() - began:4.0f} s  {fault.__name__}")
            fault(rig)
        report = rig.settle()
        assert all(worker.stop() == 0 for worker in rig.workers)
        logs = rig.logs()
        assert "Traceback" not in logs, logs
        outcome = {
            "faults": dict(Counter(fault.__name__ for fault in schedule)),
            "events": len(rig.feed.predictions) + len(rig.feed.labels),
            "aborted transactions": rig.feed.aborted,
            "fetchers revived": re.findall("Fetching had stopped (.*);", logs),
            "writers fenced": logs.count("reading it again"),
            "workers that gave up": rig.exits,
            "monitors restarted": Counter(re.findall("will retry: (.{0,60})", logs)),
            "seconds that as_of stalled for a frozen coordinator": rig.stalls,
            "seconds of the feed's longest transaction": round(rig.feed.longest_turn),
            **checks.counts(rig, report),
            **checks.alerts(rig, report),
        }
        assert max(rig.stalls) < 60, outcome  # last, so that a busy machine hides no wrong count
        return outcome
