"""One server, run as a local process or in a container from the same configuration files."""

import atexit
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self, TypeVar

from tests.services import install

T = TypeVar("T")
# Below those that the system gives to outgoing connections, which could take one while its server restarts.
_PORTS = range(20_000, 32_000)
_claims = ExitStack()
atexit.register(_claims.close)


def free_port() -> int:
    """Holding the same number in UDP keeps other test processes from choosing it."""
    while True:
        port = secrets.choice(_PORTS)
        claim = _claims.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        with suppress(OSError), socket.socket() as listener:
            claim.bind(("127.0.0.1", port))
            listener.bind(("127.0.0.1", port))
            return port


def wait_until(condition: Callable[[], T], what: str = "the condition", seconds: float = 120) -> T:
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.05)
    return value


def in_containers() -> bool:
    """COHORTWATCH_SERVICES is `docker` or `local`. Unset, it is `docker` where an engine is set up."""
    if choice := os.environ.get("COHORTWATCH_SERVICES"):
        return choice == "docker"
    return "DOCKER_HOST" in os.environ or os.access("/var/run/docker.sock", os.W_OK)


class Service:
    """Its port and its folder outlive `stop`, so `start` brings the same server back."""

    image: str
    program: str  # its name on a Debian machine
    program_in_image: str

    def __init__(self, port: int | None = None, reads: Sequence[Path] = ()) -> None:
        """`reads` are other folders that its configuration names."""
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix=f"cohortwatch-{type(self).__name__.lower()}-"))
        self._reads = reads
        self._running: _Process | _Container | None = None

    def arguments(self) -> list[str]:
        raise NotImplementedError

    def ready(self) -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self) -> Self:
        running = self._running = self._launch(self.arguments())
        wait_until(lambda: not running.alive() or self.ready(), f"{self.program} to start")
        if not running.alive():
            raise RuntimeError(f"{self.program} did not start:\n{running.log()[-3000:]}")
        return self

    def stop(self, *, kill: bool = False) -> None:
        if self._running:
            self._running.stop(kill)
            self._running = None

    def restart(self, *, kill: bool = False) -> None:
        self.stop(kill=kill)
        self.start()

    def log(self) -> str:
        return self._running.log()

    def close(self) -> None:
        self.stop(kill=True)
        shutil.rmtree(self.folder)

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def executable(self) -> str:
        return install.program(self.program)

    def _launch(self, arguments: list[str]) -> "_Process | _Container":
        if in_containers():
            return _Container(self.image, self.program_in_image, arguments, [self.folder, *self._reads])
        return _Process([self.executable(), *arguments], self.folder)


class LocalService(Service):
    """One that runs as a local process even where the others run in containers."""

    def _launch(self, arguments: list[str]) -> "_Process":
        return _Process([self.executable(), *arguments], self.folder)


class _Process:
    def __init__(self, command: list[str], folder: Path) -> None:
        self._log = folder / "log"
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command, cwd=folder, env=install.environment(), stdout=log, stderr=subprocess.STDOUT
            )

    def alive(self) -> bool:
        return self._process.poll() is None

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def stop(self, kill: bool) -> None:
        (self._process.kill if kill else self._process.terminate)()
        self._process.wait()


class _Container:
    """Shares the host's network and folders, so that addresses and paths mean the same inside and out."""

    def __init__(self, image: str, entrypoint: str, arguments: list[str], folders: list[Path]) -> None:
        from testcontainers.core.container import DockerContainer

        self._container = DockerContainer(image).with_command(arguments)
        self._container.with_kwargs(
            entrypoint=[entrypoint], network_mode="host", user=str(os.getuid()), working_dir=str(folders[0])
        )
        for folder in folders:
            self._container.with_volume_mapping(str(folder), str(folder), "rw")
        self._container.start()

    def alive(self) -> bool:
        container = self._container.get_wrapped_container()
        container.reload()
        return container.status in ("created", "running")

    def log(self) -> str:
        return b"".join(self._container.get_logs()).decode(errors="replace")

    def stop(self, kill: bool) -> None:
        self._container.get_wrapped_container().stop(timeout=0 if kill else 60)
        self._container.stop()
