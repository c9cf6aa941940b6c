import pytest

from tests.inputs import label, monitor, prediction
from tests.streams.cli.commands import ADULT_FILES, run, write

PREDICTIONS = [prediction(n, n % 2) for n in range(20)]
LABELS = [label(n, n % 2) for n in range(10)]


@pytest.fixture
def check(tmp_path):
    def checked(predictions=PREDICTIONS, labels=LABELS, **config):
        files = write(tmp_path / "p.jsonl", predictions), write(tmp_path / "l.jsonl", labels)
        return run("check", *files, "--config", write(tmp_path / "m.yaml", monitor(**config)))

    return checked


def test_sound_files_show_their_mapping_and_join(check):
    done = check()
    assert done.status == 0 and "warning" not in done.out
    assert "id='1' at='2026-01-05T09:30:00Z' score='1' region='north'" in done.out
    assert "-> 2026-01-05T09:30:00Z, version default, predicted positive, region north" in done.out
    assert "10 of 10 labelled ids (100.0%) have a prediction" in done.out
    assert "10 of 20 predicted ids (50.0%) have a label" in done.out
    assert "99% within 150m" in done.out


def test_the_adult_data():
    done = run("check", *ADULT_FILES)
    assert done.status == 0 and "15,060 of 15,060 labelled ids" in done.out


def test_a_monitor_file_alone():
    assert run("check", *ADULT_FILES[2:]).out.count("\n") == 2


def test_rejects_come_with_their_cause_and_place(check):
    done = check(labels=[*LABELS, label(11, "maybe"), label(12, "maybe")])
    assert done.status == 2
    assert (
        "2 rejected: label is not a `positive` or a `negative` word, such as 'maybe' (first at row 11)"
        in done.out
    )


def test_ids_that_do_not_meet(check):
    done = check(labels=[label(f"claim-{n}") for n in range(10)])
    assert done.status == 2 and "PROBLEM only 0 of 10 labelled ids" in done.out


def test_undeclared_values_are_named_and_cannot_steer_the_terminal(check):
    done = check([*PREDICTIONS, prediction(99, region="nord\x1b[2J", model="\x1b[2J")])
    assert done.status == 0 and "counted as `other`: 'nord\\x1b[2J'" in done.out and "\x1b" not in done.out


def test_a_cohort_field_that_matches_nothing(check):
    done = check(cohorts={"region": {"values": ["east"]}})
    assert done.status == 2 and "no case is in a declared cohort of region" in done.out


def test_doubtful_times_and_thresholds_are_warnings(check):
    assert "100% of the labels came after `maturity`" in check(maturity="1h").out
    assert "dated before their prediction" in check(labels=[label(1, at="2026-01-05T08:30:00Z")]).out
    assert "every prediction is the same" in check([prediction(n) for n in range(10)]).out


def test_no_labels_yet(check):
    done = check(labels=[label(1, None)])
    assert done.status == 0 and "there are no labels yet" in done.out
