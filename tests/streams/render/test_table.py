from rich.cells import cell_len

from cohortwatch_streams.render.table import render_table
from tests.streams.render.reports import NOW, demo_report, empty_report, regions_report


def section(text, title):
    (block,) = (block for block in text.split("\n\n") if block.startswith(title))
    return block.splitlines()


def test_it_opens_with_what_needs_attention_and_the_frame():
    text = render_table(demo_report())
    assert text.startswith("claims-triage: False-negative rate of v1 is outside its budget for region north.")
    assert "Frame: 2026-03-01 11:58:35 to 11:59:50 UTC" in text
    assert section(text, "v2 against v1")[0].endswith("REJECT")


def test_every_rate_stands_with_its_counts():
    report = demo_report()
    lines = section(render_table(report), "False-negative rate (budget: at most 12%)")[2:]
    for line, row in zip(lines, report.cohorts, strict=True):
        rate = row.metrics["false_negative_rate"]
        counts = [row.version, f"{rate.numerator:,}", "of", f"{rate.denominator:,}", f"{rate.estimate:.1%}"]
        assert line.split()[1:6] == counts


def test_undefined_is_not_zero_and_too_few_is_marked():
    lines = section(render_table(regions_report(["a", "b", "empty"], 100)), "False-negative rate")
    assert ["region=empty", "v1", "0", "of", "0", *["undefined"] * 3] in [line.split() for line in lines]
    assert all(line.endswith("too few") for line in lines if "region=b" in line)


def test_names_cannot_drive_the_terminal_or_break_the_columns():
    names = ["\x1b[2Jwiped", "two\nlines", "\u202ereversed", "東京", "empty"]
    text = render_table(regions_report(names, 2000, versions=("\x1b]0;title\x07", "v2"), owner="\x9b0m"))
    assert text.replace("\n", "").isprintable()
    assert r"region=two\nlines" in text
    assert len({cell_len(line) for line in section(text, "Cases")[1:]}) == 1


def test_a_report_without_data():
    assert "nothing can be said yet" in render_table(empty_report(NOW))
