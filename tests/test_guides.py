import doctest
import re
import runpy
from pathlib import Path

from cohortwatch.monitor.parse import parse_monitor

ROOT = Path(__file__).parents[1]


def test_the_guides_give_what_they_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "examples/guides/simulate.py")
    page = ROOT / "docs/guides.md"
    for text in re.findall("```yaml\n(.*?)```", page.read_text(), re.DOTALL):
        Path(f"{parse_monitor(text).name}.yaml").write_text(text)
    failed, tried = doctest.testfile(str(page), module_relative=False)
    assert tried > failed == 0
