"""Installs and runs the other engines.

Each takes a broker, a topic prefix and a folder, and appends lines of partition, cell and count to
counts.jsonl there. The latest line for a partition and cell holds.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from confluent_kafka import ConsumerGroupTopicPartitions

from benchmarks.engines.events import Cases, Cell, expected_counts
from benchmarks.engines.measure import Cost, measure
from tests.services import Kafka

SOURCES = Path(__file__).with_name("peers")
HOME = Path(__file__).parents[2] / ".peers"

# The serial collector spends the least CPU. Compiler threads stay, so that their CPU can be read at the end.
JAVA = ["-XX:+UseSerialGC", "-XX:MaxTenuringThreshold=1", "-XX:-UseDynamicNumberOfCompilerThreads"]
JAVA += ["-XX:+UseTransparentHugePages"] if sys.platform == "linux" else []

HEAP_BYTES_A_CASE = 320

# Those that make their state durable by committing offsets, which the run then waits for.
TRANSACTIONAL = {"quix", "kafka-streams"}


def command(name: str, cases: int) -> list[str | Path]:
    """Installs what is missing."""
    if name == "faust":
        return [sys.executable, SOURCES / "with_faust.py"]
    if name == "kafka-streams":
        target = HOME / name
        maven = ["mvn", "-q", "-B", "-f", SOURCES / "kafka_streams/pom.xml", f"-Dpeer.target={target}"]
        subprocess.run([*maven, "compile", "dependency:copy-dependencies"], check=True, stdout=sys.stderr)
        # Room for all the state from the start, or each growth of the heap would cost a full collection.
        heap = max(3_000, cases * HEAP_BYTES_A_CASE >> 20)
        return [
            "java",
            f"-Xms{heap}m",
            f"-Xmx{heap + 4_000}m",
            *JAVA,
            "-cp",
            f"{target}/classes:{target}/dependency/*",
            "Job",
        ]
    python = HOME / "engines/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", HOME / "engines"], check=True)
    pip = [python, "-m", "pip", "install", "-q", "--disable-pip-version-check"]
    subprocess.run([*pip, "-r", SOURCES / "requirements.txt"], check=True, stdout=sys.stderr)
    return [python, SOURCES / f"with_{name}.py"]


def run(name: str, program: list[str | Path], kafka: Kafka, prefix: str, cases: Cases, folder: Path) -> Cost:
    expected, latest, admin = expected_counts(cases), {}, kafka.admin()
    output = folder / "counts.jsonl"
    output.touch()
    read = 0

    def committed() -> int:
        group = ConsumerGroupTopicPartitions(f"{prefix}-{name}")
        (answer,) = admin.list_consumer_group_offsets([group]).values()
        return sum(max(partition.offset, 0) for partition in answer.result().topic_partitions)

    def done() -> bool:
        nonlocal read
        with output.open("rb") as lines:
            lines.seek(read)
            for line in lines:
                if line.endswith(b"\n"):
                    read += len(line)
                    update = json.loads(line)
                    if update.get("diff") != -1:  # Pathway also retracts the count before
                        latest[update["partition"], _cell(*update["cell"])] = update["count"]
        counted = sum(latest.values()) >= expected.total()
        return counted and (name not in TRANSACTIONAL or committed() >= cases.events)

    cost = measure([*program, kafka.address, prefix, folder], folder, done)
    counts = Counter()
    for (_, cell), count in latest.items():
        counts[cell] += count
    if counts != expected:
        raise RuntimeError(f"{name} miscounted: {list((counts - expected).items())[:5]}")
    return cost


def _cell(version: str, day: str | int, region: str, *flags: str | int) -> Cell:
    return version, int(day), region, *map(int, flags)
