"""Prometheus's text format, written a column at a time.

prometheus_client formats the labels of every sample anew, which is too slow for a thousand cohorts. Here a
label set is formatted once and serves every gauge that shares it.
"""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from cohortwatch_streams.serve.names import Gauge

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def process_metrics() -> bytes:
    """The usual `process_` series, for memory, CPU and open files."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return generate_latest(registry)


def labels(**texts: object) -> bytes:
    """Label pairs without their braces. Two results join with a comma."""
    return ",".join(f'{name}="{str(text).translate(_ESCAPES)}"' for name, text in texts.items()).encode()


class Exposition:
    def __init__(self) -> None:
        self._lines: defaultdict[Gauge, list[bytes]] = defaultdict(list)

    def add(self, gauge: Gauge, label_set: bytes, value: float | None) -> None:
        self.add_column(gauge, [label_set], [value])

    def add_column(self, gauge: Gauge, label_sets: Sequence[bytes], values: Sequence[float | None]) -> None:
        """An undefined value (None or NaN, both null in JSON) leaves its series out."""
        if not values:
            return
        line = gauge.name.encode() + b"{%b} %b\n"
        numbers = msgspec.json.encode(values)[1:-1].split(b",")
        samples = zip(label_sets, numbers, strict=True)
        if text := b"".join([line % sample for sample in samples if sample[1] != b"null"]):
            self._lines[gauge].append(text)

    def text(self) -> bytes:
        parts = []
        for gauge, lines in self._lines.items():
            parts += [f"# HELP {gauge} {gauge.help}\n# TYPE {gauge} gauge\n".encode(), *lines]
        return b"".join(parts)
