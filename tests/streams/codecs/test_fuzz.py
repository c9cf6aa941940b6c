import json
import random
import subprocess
import sys

import pytest

from cohortwatch_streams.codecs.reader import EventReader
from cohortwatch_streams.connections.registry import open_registry
from cohortwatch_streams.files.monitor import load_monitor
from tests.records import EXAMPLES, example_records, record
from tests.streams.codecs.reading import NOW, outcomes

ODD = [None, True, 0, -1, 1e308, 2**70, "", "\0", "d", "u", [], [[]], [None, {}], {}, {"0": {}}, float("nan")]


def damaged(data, chance):
    if not data or chance.random() < 0.3:
        return data
    if data.startswith((b"{", b"[")) and chance.random() < 0.5:
        return json.dumps(reshaped(json.loads(data), chance)).encode()
    at = chance.randrange(len(data))
    return data[:at] + chance.randbytes(chance.randrange(3)) + data[at + chance.choice([0, 1, 1, 9, 999]) :]


def reshaped(value, chance):
    if chance.random() < 0.12:
        return chance.choice(ODD)
    if isinstance(value, dict):
        return {key: reshaped(inner, chance) for key, inner in value.items()}
    return [reshaped(item, chance) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("side", ["predictions", "labels"])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda folder: folder.name)
def test_damage_never_raises_nor_touches_a_neighbour(example, side, registry):
    chance = random.Random(example.name + side)
    reader = EventReader(load_monitor(example / "monitor.yaml"), side, open_registry())
    sound = example_records(example, side, registry)
    expected = outcomes(reader.read(sound, NOW))
    for _ in range(8):
        picks, records = chance.choices(range(len(sound)), k=100), []
        for one in map(sound.__getitem__, picks):
            headers = {name: damaged(value, chance) for name, value in one.headers}
            timestamp = chance.choice([one.timestamp, -1, -5, 2**63 - 1])
            records += [record(damaged(one.value, chance), damaged(one.key, chance), headers, timestamp), one]
        found = outcomes(reader.read(records, NOW))
        assert sorted(found) == list(range(len(records)))
        assert [found[row] for row in range(1, len(records), 2)] == [expected[pick] for pick in picks]


UNDER_A_CAP = """
import resource
from tests.streams.codecs.reading import read
huge = b'{"id": "' + b"x" * (200 << 20) + b'"}'
deep = [b"[" * (4 << 20), b'{"id":' * 600_000, b'{"x":' + b"[" * 2_000_000 + b"]" * 2_000_000 + b"}"]
read([{"id": 1}])
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + (150 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
print(*(refusal.cause for refusal in read([huge, *deep]).refusals), sep="\\n")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce a memory cap")
def test_events_past_the_limits_are_refused_under_a_memory_cap(pytestconfig):
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True, cwd=pytestconfig.rootpath
    )
    assert done.stdout.splitlines() == [
        "is larger than 4 MiB",
        *["is nested more than 64 levels deep"] * 3,
    ], done.stderr
