"""A Redis server that keeps nothing on disk: it comes back empty after `stop` and `start`."""

from collections.abc import Sequence
from pathlib import Path

from tests.services.service import Service


class Redis(Service):
    image = "redis:8.10.1"
    program = program_in_image = "redis-server"

    def __init__(self, options: Sequence[str] = (), *, port: int | None = None, reads: Sequence[Path] = ()):
        super().__init__(port, reads)
        self.url = f"redis://{self.address}"
        self._options = options

    def arguments(self) -> list[str]:
        return ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self._options]
