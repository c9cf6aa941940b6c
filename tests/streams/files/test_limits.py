"""Input past a limit is refused in one line, by a process whose memory and CPU time are capped."""

import gzip
import os
import random
import resource
import subprocess
import sys
import zipfile

import pytest

from cohortwatch import BadInput, audit, limits
from tests.inputs import label, monitor, prediction
from tests.streams.cli.commands import write
from tests.streams.files.test_exports import CONFIG, SAME

MEMORY_BYTES = 1536 << 20
CPU_SECONDS = 10
HEADER = b"id,at,score,region,label\n"
ROW = b"1,2026-01-05,0.5,north,1\n"
VERSIONED = monitor(predictions={"version": "v"})


def endless(start, filler=b"x"):
    """Four gigabytes, in four megabytes of gzip."""
    return gzip.compress(start) + gzip.compress(filler * ((1 << 20) // len(filler))) * 4096


def workbook_bomb(path):
    archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("xl/sharedStrings.xml", "w") as part:
        for _ in range((limits.WHOLE_FILE_BYTES >> 20) + 1):
            part.write(b" " * (1 << 20))


def cases(**fields):
    return [prediction(1, label=1) | {key: make(i) for key, make in fields.items()} for i in range(3000)]


ALIASES = f"name: a\ncohorts:\n  a: &a {{values: [{'x,' * 1000}]}}\n" + "".join(
    f"  a{i}: *a\n" for i in range(999)
)
PAST_A_LIMIT = {
    "row.csv.gz": (lambda: endless(HEADER + ROW * 9000), monitor(), "longer than 4 MiB"),
    "ragged.csv.gz": (lambda: endless(HEADER, ROW.replace(b"\n", b",\n")), monitor(), "row 2 has 6 cells"),
    "header.csv.gz": (lambda: endless(b"id,"), monitor(), "no column"),
    "line.jsonl.gz": (lambda: endless(b'{"id": "'), monitor(), "longer than 4 MiB"),
    "list.json.gz": (lambda: endless(b"[", b"{},"), monitor(), "more than 512 MiB"),
    "book.xlsx": (None, monitor(), "more than 512 MiB"),
    "nesting.jsonl": (lambda: '{"id": ' + "[" * 10**6 + "]" * 10**6 + "}", monitor(), "64"),
    "versions.csv": (lambda: cases(id=str, v=str), VERSIONED, "more than 2,000 model versions"),
    "version.csv": (lambda: cases(v=lambda i: "v" * 201), VERSIONED, "longer than 200 characters"),
    "one id.csv": (lambda: cases(score=float), monitor(), "more than 1,000 different"),
    "monitor size.csv": (lambda: [label(1)], "#" * (2 << 20), "at most 1 MiB"),
    "monitor nesting.csv": (lambda: [label(1)], "name: " + "[" * 10**5, "more than 64 levels"),
    "monitor aliases.csv": (
        lambda: [label(1)],
        ALIASES + "predictions: {}\nlabels: {label: y}",
        "50,000 values",
    ),
    "classes.csv": (lambda: [label(1)], monitor(classes=list(range(101))), "length <= 100"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit(tmp_path, name):
    content, config, message = PAST_A_LIMIT[name]
    write(tmp_path / name, content()) if content else workbook_bomb(tmp_path / name)
    words = ["audit", tmp_path / name, "--config", write(tmp_path / "m.yaml", config)]
    # Thread pools and mimalloc reserve address space that they never touch, and the cap would count it.
    lean = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "cohortwatch_streams", *words],
        env=os.environ | lean,
        preexec_fn=cap,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2, done.stderr[-2000:]
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "name",
    [
        "titles.csv",
        "decimal commas.csv",
        "utf-16.csv",
        "lines.jsonl",
        "list.json",
        "typed.parquet",
        "book.xlsx",
    ],
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path, name):
    rng, refused = random.Random(5), 0
    for _ in range(30):
        content = bytearray(SAME[name].encode() if isinstance(SAME[name], str) else SAME[name])
        for _ in range(rng.randint(1, 3)):
            content[rng.randrange(len(content))] = rng.choice(b'\0\n\r",;{[\\\xff\xd8 9')
        try:
            audit(write(tmp_path / name, bytes(content)), config=CONFIG)
        except BadInput as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_script_ends_cleanly_after_a_refused_file_that_was_being_read_ahead(tmp_path, encoding):
    (tmp_path / "a.csv").write_text("y,p,note\n1,7,déjà été\n" + f"1,1,{'x' * 200}\n" * 300_000, encoding)
    script = "import cohortwatch; cohortwatch.audit('a.csv', label='y', prediction='p')"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, timeout=60)
    assert done.returncode == 1 and b"row 2: p '7'" in done.stderr
