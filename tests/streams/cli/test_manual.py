"""The examples in the pages on commands, the monitor file and the Python API."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from cohortwatch import instants, limits
from cohortwatch.mapping import log_order, numbers
from cohortwatch.monitor import shape, words
from cohortwatch.monitor.inputs import Dimension, LabelInput, PredictionInput
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.api import Options
from cohortwatch_streams.codecs import embedded
from cohortwatch_streams.files import table
from tests.streams.cli.commands import ADULT, run

DOCS = Path(__file__).parents[3] / "docs"


def blocks(page, language):
    found = re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize(
    "example", "".join(blocks("commands.md", "console")).replace("\\\n", "").split("$ ")[1:]
)
def test_commands(example, monkeypatch):
    monkeypatch.chdir(ADULT)
    command, _, shown = example.partition("\n")
    outcome = run(*shlex.split(command.partition(" > ")[0])[1:])
    assert outcome.status == (3 if shown == "hold\n" else 0), outcome.err
    assert outcome.out.startswith(shown)


def test_python(monkeypatch):
    monkeypatch.chdir(ADULT)
    exec("".join(blocks("python.md", "python")), {})


def test_monitor_files():
    assert [parse_monitor(text).task for text in blocks("monitor-file.md", "yaml")] == [
        "binary",
        "multiclass",
        "binary",
    ]


def test_every_key_limit_and_option_is_listed():
    keys = [
        key
        for section in (Monitor, PredictionInput, LabelInput, Dimension)
        for key in section.__struct_encode_fields__
    ]
    keys += re.findall(r"^(\w+) =", Path(limits.__file__).read_text(), re.MULTILINE)
    for page, names in {"monitor-file.md": keys, "python.md": Options.__annotations__}.items():
        assert [name for name in names if f"`{name}`" not in (DOCS / page).read_text()] == []


@pytest.mark.parametrize("module", [embedded, instants, log_order, numbers, shape, table, words])
def test_docstrings(module):
    failed, tried = doctest.testmod(module)
    assert tried > failed == 0
