"""What can go wrong. Each fault takes the running rig, and puts back what it took away."""

import shutil
import signal
import time

from confluent_kafka.admin import NewPartitions
from redis import Redis

from tests.services import wait_until


def kill(rig):
    worker = rig.pick()
    worker.stop(kill=True)
    time.sleep(rig.random.uniform(0, 2))
    worker.start()


def zombie(rig):
    """Frozen for longer than its session, so it wakes believing that it owns what another has taken."""
    worker = rig.pick()
    worker.process.send_signal(signal.SIGSTOP)
    time.sleep(rig.SESSION_SECONDS + rig.random.uniform(2, 5))
    worker.process.send_signal(signal.SIGCONT)


def scale_up_and_down(rig):
    rig.add_worker()
    time.sleep(rig.random.uniform(2, 6))
    rig.remove_worker(rig.pick())


def lose_data_folder(rig):
    worker = rig.pick()
    for folder in worker.folder.glob("tmp*"):
        shutil.rmtree(folder)
    worker.stop(kill=True)
    worker.start()


def restart_broker(rig):
    rig.kafka.brokers[rig.random.randint(1, 3)].restart(kill=rig.random.random() < 0.5)
    rig.kafka.wait_until_in_sync()


def kill_leader(rig):
    leader = rig.leader_of_state()
    leader.stop(kill=True)
    rig.wait_for_progress()
    leader.start()
    rig.kafka.wait_until_in_sync()


def lose_disk(rig):
    leader = rig.leader_of_state()
    leader.lose_disk()
    leader.start()
    rig.kafka.wait_until_in_sync()


def freeze_coordinator(rig):
    """It stays frozen until the workers have gone on without it."""
    rig.wait_for_progress()
    coordinator, said = rig.kafka.coordinator_of(rig.group), rig.logs().count("has left the cluster")
    coordinator.freeze()
    try:
        rig.stalls.append(round(rig.wait_for_progress()))
        wait_until(lambda: rig.logs().count("has left the cluster") > said, "a worker to say so", 30)
    finally:
        coordinator.freeze(False)
    rig.kafka.wait_until_in_sync()


def wrong_clock(rig):
    """A worker with shards of its own has its clock set forward, and later back."""
    worker = rig.add_worker(clock="+0")
    wait_until(lambda: rig.supervise() and worker.get("/readyz")[0] == 200, "a worker to be ready")
    worker.set_clock(rig.random.choice(["+50m", "+3h"]))
    wait_until(lambda: "ahead of the Kafka broker's" in worker.log(), "the worker to name its clock")
    worker.set_clock("+0")
    time.sleep(rig.random.uniform(0, 3))
    rig.remove_worker(worker)


def change_retention(rig):
    rig.change_file(
        retention=rig.random.choice([seconds for seconds in (15, 20, 30) if seconds != rig.retention])
    )
    rig.feed.to_resend = 1_000


def change_maturity(rig):
    rig.change_file(maturity=rig.random.choice([seconds for seconds in (2, 4, 6) if seconds != rig.maturity]))


def mistype_maturity(rig):
    rig.wait_for_progress()
    with rig.new_worker(
        rig.file().replace("retention", "# retention").replace("maturity:", "maturity: 1s #")
    ) as worker:
        assert worker.process.wait(120) == 2, worker.log()
        assert "open cases would take no more labels" in worker.log()


def late_producer(rig):
    """Other faults fall in its outage, which is longer than any retention."""
    side = rig.random.randrange(2)
    if rig.feed.silent_until[side] < time.time():
        rig.feed.silent_until[side] = time.time() + 35


def stop_redis(rig):
    rig.redis.stop(kill=True)
    time.sleep(rig.random.uniform(1, 3))
    rig.redis.start()


def flush_redis(rig):
    with Redis.from_url(rig.redis.url) as client:
        client.flushall()


def abort_transactions(rig):
    rig.feed.to_abort += 3


def add_partition(rig):
    topic, admin = rig.random.choice(rig.feed.topics), rig.kafka.admin()
    partitions = len(admin.list_topics(topic, 60).topics[topic].partitions)
    admin.create_partitions([NewPartitions(topic, partitions + 1)])[topic].result(60)


EACH_KIND = [
    kill,
    zombie,
    scale_up_and_down,
    lose_data_folder,
    restart_broker,
    stop_redis,
    flush_redis,
    abort_transactions,
    add_partition,
    kill_leader,
    lose_disk,
    freeze_coordinator,
    wrong_clock,
    change_retention,
    change_maturity,
    mistype_maturity,
    late_producer,
]
# Those that strike a worker in the middle of its work come more often.
MIX = [*EACH_KIND, kill, kill, zombie, zombie, scale_up_and_down]
