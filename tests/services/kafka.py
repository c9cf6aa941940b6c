"""Apache Kafka: one node, or a cluster of three brokers."""

import shutil
import signal
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from confluent_kafka.admin import AdminClient, NewTopic

from tests.services import install
from tests.services.service import Service, free_port, in_containers, wait_until


class Kafka(Service):
    image = "apache/kafka:4.3.0"
    program = program_in_image = "java"
    replicas = 1

    def __init__(
        self,
        settings: Mapping[str, object] = {},
        *,
        listeners: Mapping[str, str] = {},
        port: int | None = None,
        reads: Sequence[Path] = (),
        plugins: Path | None = None,
        java: Sequence[str] = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
    ) -> None:
        """`listeners` maps further listeners' names to their protocols; they end up in `addresses`.

        The default `java` options start quickly. A benchmark passes its own, with the optimising compiler.
        """
        super().__init__(port, [*reads, *filter(None, [plugins])])
        self.addresses = {"PLAINTEXT": self.address} | {
            name: f"127.0.0.1:{free_port()}" for name in listeners
        }
        self._java, self._plugins = java, plugins
        controller = f"127.0.0.1:{free_port()}"
        advertised = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **listeners}
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{advertised},CONTROLLER://{controller}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 500,
            # A killed broker may rejoin once its old session has lapsed.
            "broker.session.timeout.ms": 6000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            # Tests send events that are months old, which must not be deleted for their age.
            "log.retention.ms": -1,
            **settings,
        }
        self._properties = self.folder / "server.properties"
        self._properties.write_text(
            "".join(f"{key}={value}\n" for key, value in properties.items() if value is not None)
        )

    def create_topic(self, name: str, partitions: int = 1, config: Mapping[str, str] = {}) -> str:
        admin = self.admin()
        admin.create_topics([NewTopic(name, partitions, self.replicas, config=dict(config))])[name].result(60)

        def led() -> bool:
            found = admin.list_topics(name, timeout=30).topics[name].partitions.values()
            return sum(partition.leader >= 0 for partition in found) == partitions

        wait_until(led, f"topic {name}")
        return name

    def admin(self) -> AdminClient:
        """Keep it in a variable until its futures are done."""
        return AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def start(self) -> "Kafka":
        if not (self.folder / "data").exists():
            words = ["format", "--cluster-id=Y29ob3J0d2F0Y2gtdGVzdA", f"--config={self._properties}"]
            formatter = self._launch([*self._java_options(), "kafka.tools.StorageTool", *words])
            wait_until(lambda: not formatter.alive(), "Kafka's storage to be formatted")
            formatter.stop(kill=True)
        return super().start()

    def arguments(self) -> list[str]:
        return [*self._java_options(), "kafka.Kafka", str(self._properties)]

    def ready(self) -> bool:
        return super().ready() and bool(self.admin().list_topics(timeout=120).brokers)

    def freeze(self, frozen: bool = True) -> None:
        number = signal.SIGSTOP if frozen else signal.SIGCONT
        if in_containers():
            self._running._container.get_wrapped_container().kill(number)
        else:
            self._running._process.send_signal(number)

    def lose_disk(self) -> None:
        self.stop(kill=True)
        shutil.rmtree(self.folder / "data")

    def executable(self) -> str:
        return self.program

    def _java_options(self) -> list[str]:
        jars = "/opt/kafka/libs" if in_containers() else install.kafka_jars()
        path = f"{jars}/*:{self._plugins}" if self._plugins else f"{jars}/*"
        return [*self._java, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", path]


class _Controller(Kafka):
    def ready(self) -> bool:
        return Service.ready(self)


class KafkaCluster:
    """Three brokers with stock replication settings, and a controller apart that no fault strikes."""

    replicas = 3
    create_topic, admin = Kafka.create_topic, Kafka.admin

    def __init__(self, settings: Mapping[str, object] = {}) -> None:
        port = free_port()
        shared = {
            "controller.quorum.voters": f"0@127.0.0.1:{port}",
            "offsets.topic.replication.factor": 3,
            "transaction.state.log.replication.factor": 3,
            "transaction.state.log.min.isr": 2,
            **settings,
        }
        alone = {"listeners": f"CONTROLLER://127.0.0.1:{port}", "advertised.listeners": None}
        self._controller = _Controller(
            shared | alone | {"process.roles": "controller", "node.id": 0}, port=port
        )
        self.brokers: dict[int, Kafka] = {}
        for node in (1, 2, 3):
            port = free_port()
            own = {"process.roles": "broker", "node.id": node, "listeners": f"PLAINTEXT://127.0.0.1:{port}"}
            self.brokers[node] = Kafka(shared | own, port=port)
        self.address = ",".join(broker.address for broker in self.brokers.values())

    def partitions(self, topic: str) -> list:
        return list(self.admin().list_topics(topic, 60).topics[topic].partitions.values())

    def coordinator_of(self, group: str) -> Kafka:
        admin = self.admin()
        return self.brokers[admin.describe_consumer_groups([group])[group].result(60).coordinator.id]

    def wait_until_in_sync(self) -> None:
        def in_sync() -> bool:
            found = self.admin().list_topics(timeout=60)
            partitions = [each for topic in found.topics.values() for each in topic.partitions.values()]
            return len(found.brokers) == 3 and all(
                len(each.isrs) == len(each.replicas) for each in partitions
            )

        wait_until(in_sync, "every replica to be in sync")

    def __enter__(self) -> "KafkaCluster":
        try:
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(Kafka.start, [self._controller, *self.brokers.values()]))
            self.wait_until_in_sync()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in (*self.brokers.values(), self._controller):
            node.close()
