"""A monitor's own topics: their names, their settings, and making or checking them."""

import asyncio
import logging
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from cohortwatch.errors import BadInput, Failure
from cohortwatch.instants import DAY, HOUR, MINUTE
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.kafka.metadata import Metadata

log = logging.getLogger(__name__)

REPLICAS, IN_SYNC = 3, 2
_MESSAGE_BYTES = 1_000_000
_LOOKS = 100
# Managed brokers each refuse some settings. A topic is of no use without these; the others are tuning.
_ESSENTIAL = ("cleanup.policy", "message.timestamp.type")
_REFUSALS = (errors.PolicyViolationError, errors.InvalidConfigurationError, errors.InvalidRequestError)


def _kept_for(duration: int) -> dict[str, str]:
    return {
        "cleanup.policy": "delete",
        "retention.ms": str(duration // 1000),
        "retention.bytes": "-1",
        "segment.ms": str(max(duration // 8, 10 * MINUTE) // 1000),
    }


# Kafka never compacts the newest segment, and recovery reads all of it.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": str(10 * MINUTE // 1000),
    "segment.bytes": str(128 << 20),
    "min.cleanable.dirty.ratio": "0.2",
    "delete.retention.ms": str(HOUR // 1000),
}


def group_of(monitor: Monitor) -> str:
    """The monitor's consumer group. The names of its topics begin with it."""
    return f"cohortwatch.{monitor.name}"


class Topic(NamedTuple):
    name: str
    partitions: int
    settings: dict[str, str]
    internal: bool = True  # nobody else reads it, and its partitions and cleanup policy are fixed
    optional: bool = False  # a monitor can run without it


@dataclass(frozen=True)
class Topics:
    definition: Topic
    facts: Topic
    cases: Topic
    counts: Topic
    findings: Topic
    alerts: Topic
    corrections: Topic
    rejects: Topic
    clock: Topic

    @classmethod
    def of(cls, monitor: Monitor) -> "Topics":
        prefix = group_of(monitor)
        stamped = _kept_for(HOUR) | {"message.timestamp.type": "LogAppendTime"}
        return cls(
            definition=Topic(f"{prefix}.definition", 1, _COMPACTED),
            facts=Topic(f"{prefix}.facts", monitor.shards, _kept_for(14 * DAY)),
            cases=Topic(f"{prefix}.cases-changelog", monitor.shards, _COMPACTED),
            counts=Topic(f"{prefix}.counts", 1, _kept_for(HOUR)),
            findings=Topic(f"{prefix}.findings-changelog", 1, _COMPACTED),
            alerts=Topic(f"{prefix}.alerts", 1, _kept_for(400 * DAY), internal=False),
            corrections=Topic(f"{prefix}.corrections", 1, _kept_for(400 * DAY), internal=False),
            rejects=Topic(f"{prefix}.rejects", 1, _kept_for(14 * DAY), internal=False),
            clock=Topic(f"{prefix}.clock", 1, stamped, internal=False, optional=True),
        )

    @property
    def all(self) -> list[Topic]:
        return list(vars(self).values())


def safe_replicas(brokers: int) -> int:
    return max(1, min(REPLICAS, brokers))


class TopicKeeper:
    def __init__(
        self, admin: AIOKafkaAdminClient, metadata: Metadata, replication: int | None = None
    ) -> None:
        self._admin = admin
        self._metadata = metadata
        self._replication = replication

    async def require_inputs(self, names: list[str]) -> None:
        for name, described in (await self._metadata.describe(names)).items():
            if not described.exists:
                similar = get_close_matches(name, await self._admin.list_topics(), 1)
                nearest = "".join(f"; did you mean {other}?" for other in similar)
                raise Failure(f"topic {name} does not exist, or this user may not see it{nearest}")

    async def missing(self, topics: list[Topic]) -> list[Topic]:
        described = await self._metadata.describe(topic.name for topic in topics)
        return [topic for topic in topics if not described[topic.name].exists]

    async def make(self, topic: Topic, *, trial: bool = False) -> list[str]:
        """Returns the settings that the broker refused, and that the topic goes without."""
        await self._metadata.describe([])
        replicas = self._replication or safe_replicas(len(self._metadata.brokers))
        # With two replicas, requiring both would stop the monitor whenever a broker restarts.
        wanted = topic.settings | ({"min.insync.replicas": str(IN_SYNC)} if replicas > IN_SYNC else {})

        async def refusal(settings: dict[str, str], trial: bool) -> str | None:
            new = NewTopic(topic.name, topic.partitions, replicas, None, settings)
            ((_, code, *reason),) = (await self._admin.create_topics([new], validate_only=trial)).topic_errors
            if code in (0, errors.TopicAlreadyExistsError.errno):
                return None
            kind = errors.for_code(code)
            cause = f"cannot create topic {topic.name}: {next(iter(reason), None) or kind.__name__}"
            if kind not in _REFUSALS:
                raise Failure(cause)
            return cause

        if not await refusal(wanted, trial):
            return []
        accepted = {key: value for key, value in wanted.items() if key in _ESSENTIAL}
        # Those that keep data safe first, since a policy may demand them of every topic.
        for key in sorted(wanted.keys() - accepted.keys(), key=lambda key: key != "min.insync.replicas"):
            if not await refusal(accepted | {key: wanted[key]}, trial=True):
                accepted[key] = wanted[key]
        if cause := await refusal(accepted, trial):
            raise Failure(cause)
        return sorted(wanted.keys() - accepted.keys())

    async def provide(self, topics: list[Topic], *, create: bool) -> None:
        missing = await self.missing(topics)
        for topic in topics:
            if topic not in missing:
                await self.check(topic)
        needed = [topic for topic in missing if not topic.optional]
        if needed and not create:
            wanted = (f"{t.name} ({t.partitions} partitions, {t.settings['cleanup.policy']})" for t in needed)
            raise Failure(f"these topics do not exist: {', '.join(wanted)}")
        made = []
        for topic in missing if create else ():
            try:
                if refused := await self.make(topic):
                    log.warning(
                        "Made %s without %s, which the broker refuses", topic.name, ", ".join(refused)
                    )
                made.append(topic)
            except Failure as error:
                if not topic.optional:
                    raise
                log.warning("Going on without a topic: %s", error)
        # Brokers learn of a new topic a moment after it is made.
        for _ in range(_LOOKS):
            if not await self.missing(made):
                break
            await asyncio.sleep(0.1)

    async def check(self, topic: Topic) -> None:
        if not topic.internal:
            return
        partitions = (await self._metadata.describe([topic.name]))[topic.name].partitions
        if partitions != topic.partitions:
            raise BadInput(f"topic {topic.name} has {partitions} partitions and needs {topic.partitions}")
        settings = await self.settings(topic)
        policy = topic.settings["cleanup.policy"]
        if settings["cleanup.policy"] != policy:
            raise BadInput(
                f"topic {topic.name} has cleanup.policy={settings['cleanup.policy']} and needs {policy}"
            )
        if int(settings.get("max.message.bytes", _MESSAGE_BYTES)) < _MESSAGE_BYTES:
            raise BadInput(f"topic {topic.name} needs max.message.bytes of at least {_MESSAGE_BYTES}")

    async def settings(self, topic: Topic) -> dict[str, str]:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic.name)
        (response,) = await self._admin.describe_configs([resource])
        ((code, _, _, _, entries),) = response.resources
        if code:
            raise Failure(f"cannot read the settings of topic {topic.name}: {errors.for_code(code).__name__}")
        return {name: value for name, value, *_ in entries}
