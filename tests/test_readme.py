import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.streams.cli.commands import ADULT, run

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_commands_for_your_own_data_lead_to_a_report(tmp_path, monkeypatch):
    for name in ("predictions.csv", "labels.csv"):
        shutil.copy(ADULT / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^\$ cohortwatch (.*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    outcomes = [run(*shlex.split(command)) for command in commands]
    assert [outcome.status for outcome in outcomes] == [0, 0, 0]
    assert "sex=Female" in outcomes[-1].out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
