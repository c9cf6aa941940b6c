"""Reading a monitor file."""

from pathlib import Path

from cohortwatch import limits
from cohortwatch.errors import BadInput
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.monitor.spec import Monitor


def load_monitor(path: str | Path) -> Monitor:
    try:
        with open(path, "rb") as file:
            return parse_monitor(file.read(limits.MONITOR_BYTES + 1))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
