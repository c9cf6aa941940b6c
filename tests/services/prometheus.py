"""Prometheus and Alertmanager. Each takes its configuration as a dict, or as the text of its file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from tests.services.service import Service


class _WebService(Service):
    def __init__(self, config: dict[str, Any] | str, *, port: int | None = None, reads: Sequence[Path] = ()):
        super().__init__(port, reads)
        self.url = f"http://{self.address}"
        self.config = self.folder / "config.yml"
        self.config.write_text(config if isinstance(config, str) else json.dumps(config, default=str))

    def arguments(self) -> list[str]:
        return [f"--config.file={self.config}", f"--web.listen-address={self.address}"]

    def ready(self) -> bool:
        try:
            return bool(self._read("/-/ready"))
        except OSError:
            return False

    def get(self, path: str, **parameters: str) -> Any:
        return json.loads(self._read(f"{path}?{urlencode(parameters, doseq=True)}"))

    def _read(self, path: str) -> bytes:
        with build_opener(ProxyHandler({})).open(self.url + path, timeout=30) as response:
            return response.read()


class Prometheus(_WebService):
    image = "prom/prometheus:v3.14.0"
    program = program_in_image = "prometheus"

    def arguments(self) -> list[str]:
        return [
            *super().arguments(),
            f"--storage.tsdb.path={self.folder / 'data'}",
            "--rules.alert.resend-delay=1s",
        ]

    def query(self, expression: str) -> list[dict[str, Any]]:
        return self.get("/api/v1/query", query=expression)["data"]["result"]


class Alertmanager(_WebService):
    image = "prom/alertmanager:v0.34.0"
    program = "prometheus-alertmanager"
    program_in_image = "alertmanager"

    def arguments(self) -> list[str]:
        # Without an empty cluster address it would listen for peers on every interface.
        return [*super().arguments(), f"--storage.path={self.folder / 'data'}", "--cluster.listen-address="]
