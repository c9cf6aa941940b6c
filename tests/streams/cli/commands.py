"""Running `cohortwatch` in this process, on files that a test writes."""

import csv
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from cohortwatch_streams.cli.main import main

ADULT = Path(__file__).parents[2] / "data" / "adult"
ADULT_FILES = [ADULT / "predictions.csv", ADULT / "labels.csv", "--config", ADULT / "monitor.yaml"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    def complaint(self):
        """The one line of a refusal."""
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self
        return self.err


def run(*words):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main(list(map(str, words)))
    out.seek(0)
    return Outcome(status, out.read(), err.getvalue())


def write(path, content):
    """Bytes, text, a monitor as a dict, or events in the format of the suffix."""
    if isinstance(content, dict):
        content = json.dumps(content, ensure_ascii=False)
    elif isinstance(content, list):
        content = as_csv(content) if path.suffix == ".csv" else "".join(f"{json.dumps(e)}\n" for e in content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def as_csv(events, **dialect):
    text = io.StringIO()
    names = {key: None for event in events for key in event} or ["id", "at", "label"]
    writer = csv.DictWriter(text, names, lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(events)
    return text.getvalue()
