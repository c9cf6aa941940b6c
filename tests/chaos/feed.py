"""A live, transactional feed that remembers what it committed."""

import json
import threading
import time
from random import Random

from confluent_kafka import KafkaException, Producer

from cohortwatch.instants import SECOND, format_instant
from tests.oracle import Label, Prediction

REGIONS = ["north", "south", "elsewhere", None]
AGES = {0: 30, 1: 60, 3: None}
CASES_PER_TRANSACTION = 60
# The north misses most of its positives in every other period of this length.
INCIDENT_SECONDS = 20


class Feed(threading.Thread):
    def __init__(self, kafka, topics, seed):
        super().__init__(daemon=True)
        self.topics = topics
        self.predictions, self.labels, self.malformed, self.aborted = [], [], 0, 0
        self.longest_turn = 0.0  # in seconds; `as_of` rightly waits for an open transaction
        self.to_abort = self.to_resend = 0
        self.silent_until = [0.0, 0.0]  # the producer of predictions, or of labels, is out until then
        self._backlog = [[], []]
        self.stopping = threading.Event()
        self._random, self._began, self._cases, self._due = Random(seed), time.time(), 0, []
        settings = {"transactional.id": f"feed-{topics[0]}", "topic.metadata.refresh.interval.ms": 1000}
        self._producer = Producer(
            {"bootstrap.servers": kafka.address, "log_level": 0, "reconnect.backoff.max.ms": 500, **settings}
        )
        self._producer.init_transactions(60)

    def run(self):
        while not self.stopping.wait(0.2):
            began = time.monotonic()
            self._turn(*self._next())
            self.longest_turn = max(self.longest_turn, time.monotonic() - began)
        self.silent_until = [0.0, 0.0]
        while any(self._backlog):
            self._turn([], [])

    def _turn(self, *new):
        predictions, labels = map(self._let_through, (0, 1), new)
        if self.to_resend:
            predictions += self._random.sample(self.predictions, min(self.to_resend, len(self.predictions)))
            self.to_resend = 0
        if self.to_abort > 0:
            self.to_abort -= 1
            # Were any of these counted, they would win their cases.
            wrong = [p._replace(time=p.time - SECOND, predicted=0, score=0.0) for p in predictions]
            self._send(wrong, [label._replace(time=label.time + SECOND, value=1) for label in labels], False)
        if self._send(predictions, labels, True):
            self.predictions += predictions
            self.labels += labels
            self.malformed += 1

    def _let_through(self, side, new):
        """A producer that is back sends its new events at once, and its backlog bit by bit, newest first."""
        backlog = self._backlog[side]
        if time.time() < self.silent_until[side]:
            backlog += new
            return []
        return [*new, *(backlog.pop() for _ in range(min(len(backlog), 2_000)))]

    def _next(self):
        random, now = self._random, time.time_ns() // 1000
        incident = (time.time() - self._began) // INCIDENT_SECONDS % 2 == 0
        predictions = []
        for _ in range(CASES_PER_TRANSACTION):
            self._cases += 1
            id_, genuine = f"case-{self._cases}", random.randrange(2)
            cohort = random.randrange(len(REGIONS)), random.choice(list(AGES))
            for version in ("v1", "v2")[: random.choice([1, 2])]:
                wrong = random.random() < (0.7 if incident and cohort[0] == 0 else 0.02)
                flagged = genuine ^ wrong
                predictions.append(Prediction(id_, version, now, flagged, float(flagged), cohort))
            for value in [genuine] * (random.random() < 0.97) + [1 - genuine] * (random.random() < 0.02):
                self._due.append(Label(id_, now + random.randrange(5 * SECOND), value))
        predictions += random.sample(predictions, 3) + [p._replace(time=now + 1) for p in predictions[:2]]
        labels = [label for label in self._due if label.time <= now]
        self._due = [label for label in self._due if label.time > now]
        return predictions, [*labels, Label(f"orphan-{self._cases}", now, 1)]

    def _send(self, predictions, labels, commit):
        producer = self._producer
        producer.begin_transaction()
        try:
            for id_, version, at, _, score, (region, age) in predictions:
                event = {"id": id_, "at": format_instant(at), "v": version, "s": score}
                producer.produce(
                    self.topics[0], json.dumps(event | {"region": REGIONS[region], "age": AGES[age]})
                )
            for id_, at, value in labels:
                producer.produce(self.topics[1], json.dumps({"id": id_, "at": at, "y": value}), id_)
            producer.produce(self.topics[1], b'{"id": "cut sho')
            if commit:
                _persist(producer.commit_transaction)
                return True
            producer.flush(30)
        except KafkaException:
            pass
        _persist(producer.abort_transaction)
        self.aborted += 1
        return False


def _persist(call):
    while True:
        try:
            return call(60)
        except KafkaException as error:
            if not error.args[0].retriable():
                raise
