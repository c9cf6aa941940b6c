"""A short run of the fault suite, and what else needs three brokers."""

import pytest
from confluent_kafka.admin import NewTopic

from tests.chaos import faults
from tests.chaos.rig import new_cluster, run
from tests.integration.test_mistakes import check, new_monitor
from tests.integration.workers import Worker
from tests.services import wait_until

# The slowest kinds that have a test of their own, or are much like another, are left to `make chaos`.
LEFT_OUT = (faults.wrong_clock, faults.mistype_maturity, faults.kill_leader, faults.restart_broker)


@pytest.fixture(scope="module")
def cluster():
    with new_cluster() as brokers:
        yield brokers


def test_a_topic_with_one_replica_is_told_of(cluster, tmp_path):
    (name, monitor), admin = new_monitor(cluster), cluster.admin()
    topic = f"cohortwatch.{name}.cases-changelog"
    admin.create_topics([NewTopic(topic, 2, 1, config={"cleanup.policy": "compact"})])[topic].result(60)
    with Worker(cluster.address, monitor) as worker:
        samples = wait_until(lambda: worker.samples("replicas_short"))
        assert {labels["topic"]: short for labels, short in samples if short} == {topic: 2}
    assert f"fewer than 3 replicas: {topic}." in check(cluster, monitor, tmp_path).out
    admin.delete_topics([topic])[topic].result(60)


@pytest.mark.timeout(500)
def test_counts_and_alerts_survive_one_fault_of_most_kinds(cluster):
    kinds = [kind for kind in faults.EACH_KIND if kind not in LEFT_OUT]
    outcome = run(len(kinds), seed=0, kinds=kinds, cluster=cluster)
    assert len(outcome["faults"]) == len(kinds)
    assert outcome["aborted transactions"] >= 3
