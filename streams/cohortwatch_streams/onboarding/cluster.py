"""Whether Kafka has what a worker needs, found out by asking and never by writing."""

import asyncio
from contextlib import closing

from aiokafka.errors import GroupAuthorizationFailedError
from aiokafka.protocol.group import HeartbeatRequest

from cohortwatch.errors import BadInput, Failure
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.connections.kafka import ask, client_options, open_admin, probe, silenced
from cohortwatch_streams.kafka.metadata import Described, Metadata, Right
from cohortwatch_streams.kafka.topics import Topic, TopicKeeper, Topics, group_of, safe_replicas
from cohortwatch_streams.onboarding.remarks import Remarks
from cohortwatch_streams.worker.startup import change_to, input_topics


async def require_inputs(broker: str, topics: list[str]) -> dict[str, Described]:
    await probe(broker)
    with closing(Metadata(client_options(broker))) as metadata:
        async with open_admin(client_options(broker)) as admin:
            await TopicKeeper(admin, metadata).require_inputs(topics)
        return await metadata.describe(topics)


def check_cluster(broker: str, monitor: Monitor, remarks: Remarks) -> None:
    """The rights on the input topics show when they are sampled."""
    input_topics(monitor)
    with silenced():
        asyncio.run(_check_own(broker, monitor, remarks))


async def _check_own(broker: str, monitor: Monitor, remarks: Remarks) -> None:
    options, topics = client_options(broker), Topics.of(monitor)
    await probe(broker)
    remarks.heading(f"Kafka at {broker}")
    remarks.fine(
        " ".join(["connected over", options["security_protocol"], options.get("sasl_mechanism", "")]).strip()
    )
    with closing(Metadata(options)) as metadata:
        described = await metadata.describe((topic.name for topic in topics.all), rights=True)
        usable = [topic for topic in topics.all if _has_rights(topic, described[topic.name], remarks)]
        existing = [topic for topic in usable if described[topic.name].exists]
        if usable == topics.all:
            new = len(usable) - len(existing)
            remarks.fine(f"the worker may use its {len(usable)} topics, and will create {new} of them")
        safe = safe_replicas(len(metadata.brokers))
        if few := [t.name for t in existing if described[t.name].replicas < safe and not t.optional]:
            remarks.warn(
                f"a lost disk can lose state, as these topics have fewer than {safe} replicas: "
                f"{', '.join(few)}. Add replicas with kafka-reassign-partitions"
            )
        try:
            if topics.definition in existing:
                await _check_change(broker, monitor, remarks)
            async with open_admin(options) as admin:
                await _check_topics(TopicKeeper(admin, metadata), usable, existing, remarks)
        except (BadInput, Failure) as error:
            remarks.problem(str(error))

    # Kafka checks the right to join before it finds that there is no such member, and nothing changes.
    group = group_of(monitor)
    answer = await ask(broker, HeartbeatRequest(group, 0, "cohortwatch-check"))
    if answer.error_code == GroupAuthorizationFailedError.errno:
        remarks.problem(f"this user lacks Read on consumer group {group}")
    else:
        remarks.fine(f"the worker may join consumer group {group}")


def _has_rights(topic: Topic, described: Described, remarks: Remarks) -> bool:
    needed = Right.Write if described.exists else Right.Write | Right.Create
    needed |= Right.Read | Right.DescribeConfigs if topic.internal else 0
    if lacking := [str(right.name) for right in needed if right not in described.rights]:
        say = remarks.warn if topic.optional else remarks.problem
        say(f"this user lacks {', '.join(lacking)} on topic {topic.name}")
    return not lacking


async def _check_change(broker: str, monitor: Monitor, remarks: Remarks) -> None:
    change = await change_to(monitor, client_options(broker))
    change.refuse_mixing()
    if change.forgetting:
        remarks.problem(change.forgetting)
    elif change.revisions:
        remarks.fine("the monitor file agrees with the state that is stored under its name")
    for effect in change.effects():
        remarks.note(effect)


async def _check_topics(
    keeper: TopicKeeper, topics: list[Topic], existing: list[Topic], remarks: Remarks
) -> None:
    for topic in topics:
        try:
            if topic in existing:
                await keeper.check(topic)
            elif refused := await keeper.make(topic, trial=True):
                remarks.warn(
                    f"{topic.name} will be made without {', '.join(refused)}, which the broker refuses"
                )
        except Failure as error:
            (remarks.warn if topic.optional else remarks.problem)(str(error))
