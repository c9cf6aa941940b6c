"""From an event's arrival to the report, under a steady feed; then what the worker uses when the feed stops.

An event has *been counted* when a report's intake has reached its number. It is *vouched for* when a report's
`as_of` has passed its arrival, which also says that nothing before it is still on its way.

With --cohorts it also has a year of history under two versions, to see if evaluation holds up intake.
"""

import argparse
import re
import threading
import time
import uuid
from bisect import bisect_left
from datetime import UTC, datetime

import numpy as np
import psutil
from confluent_kafka import Producer

from benchmarks.engines.events import REGIONS, monitor_file
from tests.integration.workers import Worker
from tests.services import Kafka

STEP_SECONDS = 0.05


def load_history(kafka, regions, cases=1_000_000):
    producer, random = Producer({"bootstrap.servers": kafka.address}), np.random.default_rng(0)
    times = np.linspace(time.time() - 365 * 86_400, time.time() - 86_400, cases).astype(int).tolist()
    for number, (at, (truth, slip)) in enumerate(zip(times, random.random((cases, 2)).tolist(), strict=True)):
        genuine, region = truth < 0.3, regions[number // 2 % len(regions)]
        fields = (
            f'"model_version":"v{1 + number % 2}","score":{int(genuine != (slip < 0.05))},"region":"{region}"'
        )
        producer.produce("live.predictions", f'{{"case_id":{number},"decided_at":{at},"age":30,{fields}}}')
        producer.produce("live.labels", f'{{"case_id":{number},"labelled_at":{at},"genuine":{int(genuine)}}}')
        if number % 20_000 == 0:
            producer.flush()
    producer.flush()


def gauges(worker, name):
    return [
        float(value)
        for value in re.findall(rf"^cohortwatch_{name}{{.*}} (.*)", worker.get("/metrics")[1].decode(), re.M)
    ]


def feed(kafka, regions, rate, seconds, arrivals):
    producer = Producer({"bootstrap.servers": kafka.address, "linger.ms": 10})
    began, sent, waiting = time.time(), 0, []
    for step in range(int(seconds / STEP_SECONDS)):
        time.sleep(max(0, began + step * STEP_SECONDS - time.time()))
        now, ids = time.time(), [str(uuid.uuid4()) for _ in range(int(rate * STEP_SECONDS / 2))]
        stamp = datetime.fromtimestamp(now, UTC).isoformat()
        for number, id_ in enumerate(ids):
            cohorts = f'"region":"{regions[(sent + number) % len(regions)]}","age":{number % 80}'
            fields = f'"model_version":"v1","score":0.{number},{cohorts}'
            producer.produce(
                "live.predictions", f'{{"case_id":"{id_}","decided_at":"{stamp}",{fields}}}', id_
            )
        for id_ in waiting:
            producer.produce("live.labels", f'{{"case_id":"{id_}","labelled_at":"{stamp}","genuine":0}}', id_)
        producer.flush()
        sent, waiting = sent + len(ids) + len(waiting), ids
        arrivals.append((now, sent))


def cpu_seconds(worker):
    return sum(psutil.Process(worker.process.pid).cpu_times()[:2])


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.latency", description=__doc__)
    parser.add_argument("--rate", type=int, default=20_000, help="events a second")
    parser.add_argument("--seconds", type=int, default=90)
    parser.add_argument("--cohorts", type=int, help="regions, in place of 8")
    arguments = parser.parse_args()
    regions = [f"r{number}" for number in range(arguments.cohorts)] if arguments.cohorts else REGIONS
    with Kafka(java=["-Xmx1g"]) as kafka:
        for side in ("predictions", "labels"):
            kafka.create_topic(f"live.{side}", 4)
        monitor = monitor_file("live", "live").replace("shards: 4", "shards: 8")
        if arguments.cohorts:
            monitor = monitor.replace(", ".join(REGIONS), ", ".join(regions))
            load_history(kafka, regions)
        with Worker(kafka.address, monitor, session_timeout=15) as worker:
            worker.wait_for_report("live")
            arrivals, seen, counted, vouched, lags, evaluations = [], [], [], [], [], []
            history = sum(worker.report("live")["intake"][side] for side in ("predictions", "labels"))
            feeder = threading.Thread(
                target=feed, args=(kafka, regions, arguments.rate, arguments.seconds, arrivals)
            )
            before = cpu_seconds(worker)
            feeder.start()
            while feeder.is_alive() or vouched[-1] < arrivals[-1][0] or counted[-1] < arrivals[-1][1]:
                report = worker.report("live")
                seen.append(time.time())
                counted.append(report["intake"]["predictions"] + report["intake"]["labels"] - history)
                vouched.append(datetime.fromisoformat(report["as_of"]).timestamp())
                if len(seen) % 20 == 0:
                    lags.append(sum(gauges(worker, "lag_records")))
                    evaluations += gauges(worker, "evaluation_duration_seconds")
                time.sleep(0.1)
            busy = (cpu_seconds(worker) - before) / (seen[-1] - seen[0])
            time.sleep(10)
            before = cpu_seconds(worker)
            time.sleep(60)
            idle = (cpu_seconds(worker) - before) / 60
    print(f"fed {arrivals[-1][1] / (arrivals[-1][0] - arrivals[0][0]):,.0f} events a second")
    for name, delays in (
        ("counted", [seen[bisect_left(counted, number)] - at for at, number in arrivals]),
        ("vouched for", [seen[bisect_left(vouched, at)] - at for at, _ in arrivals]),
    ):
        print("{}: median {:.1f} s, p99 {:.1f} s".format(name, *np.percentile(delays, [50, 99])))
    print(f"most unread input: {max(lags) / arguments.rate:.1f} s of the feed")
    print(f"evaluation, wall clock: median {np.median(evaluations):.2f} s, most {max(evaluations):.2f} s")
    print(f"share of a core: {busy:.1%} under the feed, {idle:.1%} idle")


if __name__ == "__main__":
    main()
