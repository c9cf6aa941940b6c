"""What can go wrong. Each fault takes the running rig, and puts back what it took away."""

import shutil
import signal
import time

from confluent_kafka.admin import NewPartitions
from redis import Redis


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
    worker = rig.pick()
    rig.workers.remove(worker)
    # A worker that is still starting has no handler yet, and nothing to hand over.
    assert worker.stop() in (0, -signal.SIGTERM), worker.log()


def lose_data_folder(rig):
    worker = rig.pick()
    for folder in worker.folder.glob("tmp*"):
        shutil.rmtree(folder)
    worker.stop(kill=True)
    worker.start()


def restart_broker(rig):
    rig.kafka.restart(kill=rig.random.random() < 0.5)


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
]
# Those that strike a worker in the middle of its work come more often.
MIX = [*EACH_KIND, kill, kill, zombie, zombie, scale_up_and_down]
