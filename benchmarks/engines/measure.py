"""Runs one engine until its counts are final, and charges it all the CPU of its process tree."""

import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

POLL_SECONDS = 0.5
DEADLINE_SECONDS = 900


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: int
    compiling_seconds: float  # the part of the CPU that a JIT compiler's threads took


def measure(command: list[str | Path], folder: Path, done: Callable[[], bool]) -> Cost:
    # A licence key or monitoring address in the environment would turn a peer's telemetry on.
    environment = {k: v for k, v in os.environ.items() if not k.upper().startswith(("PATHWAY_", "QUIX"))}
    log, started, peak = folder / "log", time.monotonic(), 0
    with log.open("wb") as out:
        engine = psutil.Popen(command, cwd=folder, env=environment, stdout=out, stderr=subprocess.STDOUT)
    try:
        while True:
            time.sleep(POLL_SECONDS)
            elapsed = time.monotonic() - started
            if engine.poll() is not None or elapsed > DEADLINE_SECONDS:
                raise RuntimeError(f"{folder.name} did not finish:\n{log.read_text()[-3000:]}")
            finished = done()
            cpu, memory = _usage(engine)
            peak = max(peak, memory)
            if finished:
                return Cost(cpu, elapsed, peak, _compiling(engine))
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*engine.children(recursive=True), engine]:
                process.kill()
        engine.wait()


def _compiling(engine: psutil.Process) -> float:
    """Only Linux tells the names of threads."""
    seconds = 0.0
    for thread in engine.threads():
        with suppress(FileNotFoundError, ProcessLookupError):
            if "CompilerThre" in Path(f"/proc/{engine.pid}/task/{thread.id}/comm").read_text():
                seconds += thread.user_time + thread.system_time
    return seconds


def _usage(root: psutil.Process) -> tuple[float, int]:
    cpu = memory = 0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):  # its parent's times then include it
            times = process.cpu_times()
            cpu += times.user + times.system + times.children_user + times.children_system
            memory += process.memory_info().rss
    return cpu, memory
