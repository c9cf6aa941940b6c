"""A monitor's own topics: their names, their settings, and making or checking them."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code

from cohortwatch.errors import BadInput, Failure
from cohortwatch.instants import DAY, HOUR, MINUTE
from cohortwatch.monitor.spec import Monitor

_MESSAGE_BYTES = 1_000_000


def _kept_for(duration: int) -> dict[str, str]:
    return {
        "cleanup.policy": "delete",
        "retention.ms": str(duration // 1000),
        "retention.bytes": "-1",
        "segment.ms": str(duration // 8000),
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

    @classmethod
    def of(cls, monitor: Monitor) -> "Topics":
        prefix = group_of(monitor)
        return cls(
            definition=Topic(f"{prefix}.definition", 1, _COMPACTED),
            facts=Topic(f"{prefix}.facts", monitor.shards, _kept_for(14 * DAY)),
            cases=Topic(f"{prefix}.cases-changelog", monitor.shards, _COMPACTED),
            counts=Topic(f"{prefix}.counts", 1, _kept_for(HOUR)),
            findings=Topic(f"{prefix}.findings-changelog", 1, _COMPACTED),
            alerts=Topic(f"{prefix}.alerts", 1, _kept_for(400 * DAY), internal=False),
            corrections=Topic(f"{prefix}.corrections", 1, _kept_for(400 * DAY), internal=False),
            rejects=Topic(f"{prefix}.rejects", 1, _kept_for(14 * DAY), internal=False),
        )


class TopicKeeper:
    def __init__(self, admin: AIOKafkaAdminClient, *, create: bool, replication: int | None) -> None:
        self._admin = admin
        self._create = create
        self._replication = replication or -1

    async def require_inputs(self, names: list[str]) -> None:
        existing = await self._admin.list_topics()
        for name in names:
            if name not in existing:
                nearest = "".join(
                    f"; did you mean {other}?" for other in get_close_matches(name, existing, 1)
                )
                raise Failure(f"topic {name} does not exist, or this user may not see it{nearest}")

    async def provide(self, topics: list[Topic]) -> None:
        existing = set(await self._admin.list_topics())
        if missing := [topic for topic in topics if topic.name not in existing]:
            await self._make(missing)
        for topic in topics:
            if topic.name in existing and topic.internal:
                await self._check(topic)

    async def _make(self, topics: list[Topic]) -> None:
        if not self._create:
            wanted = (f"{t.name} ({t.partitions} partitions, {t.settings['cleanup.policy']})" for t in topics)
            raise Failure(f"these topics do not exist: {', '.join(wanted)}")
        # -1 asks for the broker's default, which aiokafka allows only beside an (empty) assignment.
        assignments: dict[int, list[int]] | None = {} if self._replication == -1 else None
        new = [NewTopic(t.name, t.partitions, self._replication, assignments, t.settings) for t in topics]
        for name, code, *reason in (await self._admin.create_topics(new)).topic_errors:
            if code not in (0, TopicAlreadyExistsError.errno):
                raise Failure(
                    f"cannot create topic {name}: {next(iter(reason), None) or for_code(code).__name__}"
                )

    async def _check(self, topic: Topic) -> None:
        (described,) = await self._admin.describe_topics([topic.name])
        if (partitions := len(described["partitions"])) != topic.partitions:
            raise BadInput(f"topic {topic.name} has {partitions} partitions and needs {topic.partitions}")
        (response,) = await self._admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, topic.name)]
        )
        ((code, _, _, _, entries),) = response.resources
        if code:
            raise Failure(f"cannot read the settings of topic {topic.name}: {for_code(code).__name__}")
        settings = {name: value for name, value, *_ in entries}
        policy = topic.settings["cleanup.policy"]
        if settings["cleanup.policy"] != policy:
            raise BadInput(
                f"topic {topic.name} has cleanup.policy={settings['cleanup.policy']} and needs {policy}"
            )
        if int(settings["max.message.bytes"]) < _MESSAGE_BYTES:
            raise BadInput(f"topic {topic.name} needs max.message.bytes of at least {_MESSAGE_BYTES}")
