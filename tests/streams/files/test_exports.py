"""A file as people really save it gives the clean file's report, or a message that says why not."""

import csv
import gzip
import io
import json
import unicodedata
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from cohortwatch import BadInput, audit
from cohortwatch_streams.files.sample import sample_columns
from tests.inputs import monitor
from tests.streams.cli.commands import as_csv, write

START = datetime(2026, 1, 5, 9, 30, tzinfo=UTC)
TYPED = [
    {
        "case_id": i,
        "at": START + timedelta(days=i),
        "score": (i * 37 % 100) / 100,
        "region": ["north", "Genève", None][i % 3],
        "income": 1000 + 125 * i,
        "label": i % 2,
    }
    for i in range(20)
]
EVENTS = [event | {"at": event["at"].isoformat()} for event in TYPED]
CLEAN = as_csv(EVENTS)
HEADER, BODY = CLEAN.split("\n", 1)
LINES = "".join(f"{json.dumps(event, ensure_ascii=False)}\n" for event in EVENTS)
CONFIG = monitor(
    predictions={"id": "case_id"},
    labels={"id": "case_id"},
    cohorts={"region": {"values": ["north", "Genève"]}, "income": {"edges": [2000]}},
)


def respelled(events=TYPED, *, dates="%Y-%m-%d %H:%M", marks=".,", **dialect):
    swap = str.maketrans(".,", marks)
    spelled = [
        e
        | {"at": f"{e['at']:{dates}}", "score": f"{e['score']}".translate(swap)}
        | {"income": f"{e['income']:,}".translate(swap)}
        for e in events
    ]
    return as_csv(spelled, **dialect)


def workbook(*sheets, merged=None):
    saved = io.BytesIO()
    with xlsxwriter.Workbook(saved, {"default_date_format": "d/m/yy h:mm", "remove_timezone": True}) as book:
        for events in sheets:
            sheet = book.add_worksheet()
            sheet.write(1, 1, "Quarterly export")
            for number, cells in enumerate([events[0], *(event.values() for event in events)], start=3):
                sheet.write_row(number, 1, list(cells))
            if merged:
                sheet.merge_range(merged, "north")
    return saved.getvalue()


def parquet(events):
    saved = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(events), saved)
    return saved.getvalue()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    report = audit(write(tmp_path_factory.mktemp("clean") / "a.csv", CLEAN), config=CONFIG)
    assert [c.eligible for c in report.cohorts if c.eligible] == [20, 7, 7, 6, 9, 11]
    return report


SAME = {
    "tabs.tsv": as_csv(EVENTS, delimiter="\t"),
    "pipes.txt": as_csv(EVENTS, delimiter="|"),
    "decimal commas.csv": respelled(marks=",.", delimiter=";"),
    "thousands.csv": respelled(),
    "quoted.CSV": as_csv(EVENTS, quoting=csv.QUOTE_ALL),
    "padded quotes.csv": as_csv(EVENTS, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "utf-16.csv": as_csv(EVENTS, delimiter="\t").encode("utf-16"),
    "utf-16 without a mark.csv": CLEAN.encode("utf-16-le"),
    "windows.csv": CLEAN.encode("cp1252"),
    "windows with late accents.csv": (HEADER + "\n" + ",,,,,\n" * 50_000 + BODY).encode("cp1252"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "titles.csv": f'"Claims\nQ1"\nExported by,ops\n\n{CLEAN}',
    "sep line.csv": "sep=;\n" + as_csv(EVENTS, delimiter=";"),
    "blank rows.csv": f"\n{HEADER}\n\n  \n{BODY},,,,,\n , , , , , \n\n",
    "header case.csv": f"{HEADER.upper().replace('_', ' ')}\n{BODY}",
    "day first.csv": respelled(dates="%d/%m/%Y %H:%M"),
    "month first.csv": respelled(dates="%m/%d/%Y %I:%M %p"),
    "month names.csv": respelled(dates="%d %B %Y %H:%M:%S"),
    "packed.csv.gz": gzip.compress(CLEAN.encode("cp1252")),
    "lines.jsonl": LINES,
    "blank lines.ndjson": "\ufeff" + LINES.replace("\n", "\r\n \r\n"),
    "utf-16.jsonl": LINES.encode("utf-16"),
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
    "list.json": json.dumps(EVENTS, indent=2),
    "typed.parquet": parquet(TYPED),
    "book.xlsx": workbook([{"notes": "none"}], TYPED),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_report(tmp_path, clean, name):
    assert audit(write(tmp_path / name, SAME[name]), config=CONFIG) == clean


REFUSED = {
    "day or month.csv": (
        respelled(TYPED[:7], dates="%d/%m/%Y"),
        "set `time_format` to '%d/%m/%Y' or '%m/%d/%Y'",
    ),
    "thousands.csv": (
        respelled([e | {"score": 1} for e in TYPED], marks=",.", delimiter=";"),
        "income '1.000' may have decimals or thousands",
    ),
    "twice.csv": (CLEAN.replace("income", "score", 1), "columns 3 and 5 are both named 'score'"),
    "ragged.csv": (
        f"title\n\n{HEADER}\n\n \n{BODY}a,b\n",
        "row 26: the row has 2 cells where the header has 6",
    ),
    "numbering.csv": (f"title\n{HEADER}\n \n\n{BODY}Total,,9,,,\n", "row 25: at is missing"),
    "open quote.csv": (CLEAN.replace("north", '"north', 1), "row 2 has a quote that is not closed"),
    "open last quote.csv": (CLEAN.replace("1125,1", '1125,"1'), "row 3 has a quote that is not closed"),
    "mixed.csv": (CLEAN.encode() + b",,,,,\n" * 50_000 + BODY.encode("cp1252"), "--encoding"),
    "empty.csv": ("", "the file is empty"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-20], "cannot be read"),
    "cut.jsonl": (LINES[:-9], "row 20: the line "),
    "cut.json": (json.dumps(EVENTS)[:-9], "neither JSON Lines nor one JSON list"),
    "cut.parquet": (parquet(TYPED)[:-9], "cannot be read"),
    "cut.xlsx": (workbook(TYPED)[:-99], "not a workbook"),
    "two sheets.xlsx": (workbook(TYPED, TYPED), "choose with --sheet"),
    "long ids.xlsx": (workbook([TYPED[0] | {"case_id": 1234567890123456}]), "row 5: case_id .* lost digits"),
    "merged.xlsx": (workbook(TYPED, merged="E5:E7"), "rows 5 to 7 share a merged cell"),
    "day numbers.csv": (as_csv([e | {"at": 20126} for e in EVENTS]), "row 2: at '20126' is in 1970"),
    "old.xls": ("", ".xls files are not read"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_message_that_names_the_cause(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(BadInput, match=f"{name}.*{message}"):
        audit(write(tmp_path / name, content), config=CONFIG)


def test_skipped_rows_are_counted_but_a_swallowed_file_is_not_skipped(tmp_path):
    report = audit(write(tmp_path / "a.csv", CLEAN + "a,b\n"), config=CONFIG, skip_bad_rows=True)
    assert (report.intake.predictions, report.intake.labels, report.intake.rejected) == (20, 20, 2)
    with pytest.raises(BadInput, match="not closed"):
        audit(write(tmp_path / "a.csv", REFUSED["open last quote.csv"][0]), config=CONFIG, skip_bad_rows=True)


@pytest.mark.parametrize(("name", "content"), [("l.csv", HEADER), ("l.csv", f"{HEADER}\n"), ("l.jsonl", "")])
def test_no_labels_yet(tmp_path, name, content):
    intake = audit(write(tmp_path / "p.csv", CLEAN), write(tmp_path / name, content), config=CONFIG).intake
    assert (intake.predictions, intake.labels, intake.rejected) == (20, 0, 0)


def test_another_code_page_must_be_named(tmp_path):
    file = write(tmp_path / "a.csv", CLEAN.replace("Genève", "Москва").encode("cp1251"))
    config = CONFIG | {"cohorts": {"region": {"values": ["Москва"]}}}
    with pytest.raises(BadInput, match="--encoding"):
        audit(file, config=config)
    assert audit(file, config=config, encoding="cp1251").cohorts[1].eligible == 7


def test_folders_and_globs_are_one_export(tmp_path, clean):
    # Only the second file tells day from month, and only the first has decimal commas.
    write(tmp_path / "logs [1]" / "a.csv", respelled(TYPED[:5], dates="%d.%m.%Y %H:%M", marks=",."))
    write(tmp_path / "logs [1]" / "deep" / "b.csv", respelled(TYPED[5:], dates="%d.%m.%Y %H:%M"))
    write(tmp_path / "logs [1]" / "_SUCCESS", "")
    assert audit(tmp_path / "logs [1]", config=CONFIG) == clean
    assert audit(f"{tmp_path}/**/*.csv", config=CONFIG) == clean


def test_a_field_that_only_later_documents_have(tmp_path, clean):
    write(
        tmp_path / "a.jsonl",
        [{k: v for k, v in e.items() if k != "region"} for e in EVENTS if not e["region"]],
    )
    write(tmp_path / "b.jsonl", [event for event in EVENTS if event["region"]])
    assert audit(tmp_path, config=CONFIG) == clean


def test_partitioned_parquet(tmp_path, clean):
    pq.write_to_dataset(pa.Table.from_pylist(TYPED), tmp_path, partition_cols=["region"])
    assert audit(tmp_path, config=CONFIG) == clean


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_nested_paths(tmp_path, clean, name):
    events = [event | {"score": None, "out": {"p": [1 - event["score"], event["score"]]}} for event in EVENTS]
    file = write(tmp_path / name, events if name == "a.jsonl" else parquet(events))
    config = CONFIG | {"predictions": CONFIG["predictions"] | {"score": "out.p.1"}}
    assert audit(file, config=config) == clean
    config["predictions"]["score"] = "out.q"
    with pytest.raises(BadInput, match=r"no column 'out\.q'; did you mean 'out\.p"):
        audit(file, config=config)


@pytest.mark.parametrize("name", ["titles.csv", "lines.jsonl", "typed.parquet", "book.xlsx"])
def test_a_sample_has_every_column(tmp_path, name):
    content = workbook(TYPED) if name == "book.xlsx" else SAME[name]
    columns = sample_columns(write(tmp_path / name, content), rows=2)
    assert list(columns) == list(TYPED[0])
    assert columns["region"].to_pylist() == ["north", "Genève"]
