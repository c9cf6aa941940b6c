"""A sign of life on standard error during a long run."""

import sys
import time


class Progress:
    """Silent for the first seconds. A terminal gets one line that changes, a log a line now and then."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._due = time.monotonic() + 2
        self._shown = False

    def __call__(self, text: str) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + (0.2 if self._terminal else 10)
            self._shown = True
            print(f"\r\x1b[K{text}" if self._terminal else f"{text}\n", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._shown and self._terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
