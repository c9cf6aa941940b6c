import pytest

from tests.inputs import label, monitor, prediction
from tests.streams.cli.commands import ADULT_FILES, run, write

PREDICTIONS = [prediction(n, n % 2) for n in range(20)]
PREDICTIONS += [prediction(20, at="2026-01-06")]
LABELS = [label(n, n % 2) for n in range(10)]


@pytest.fixture
def check(tmp_path):
    def checked(predictions=PREDICTIONS, labels=LABELS, **config):
        config = {key.removeprefix("config_"): value for key, value in config.items()}
        files = write(tmp_path / "p.jsonl", predictions), write(tmp_path / "l.jsonl", labels)
        return run(
            "check",
            *files,
            "--config",
            write(tmp_path / "m.yaml", monitor(**{"maturity": "150m", "bucket": "1m"} | config)),
        )

    return checked


def test_sound_files_show_their_mapping_and_join(check):
    done = check()
    assert done.status == 0 and "warning" not in done.out
    assert "id='1' at='2026-01-05T09:30:00Z' score='1' region='north'" in done.out
    assert "-> 2026-01-05T09:30:00Z, version default, predicted positive, region north" in done.out
    assert "10 of 10 labelled ids (100.0%) have a prediction" in done.out
    assert "10 of 21 predicted ids (47.6%) have a label" in done.out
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


def problem(done):
    [line] = (line for line in done.out.splitlines() if "PROBLEM" in line)
    assert done.status == 2
    return line


def test_nothing_would_mature(check):
    assert "the oldest decision is only 15h old, and `maturity` is 30d" in problem(check(maturity="30d"))
    assert "`default` needs `labels.time`" in problem(check(config_labels={"time": None, "default": 0}))
    late = [label(n, at="2026-03-01") for n in range(10)]
    assert "within `retention`" in problem(check(labels=late, retention="1d"))


def test_most_ids_conflict(check):
    monthly = [prediction(n, n % 2, at=f"2026-0{month}-05") for n in range(10) for month in (1, 2, 3)]
    assert "20 of 30 predictions differ" in problem(check(monthly)) and "a customer" in problem(
        check(monthly)
    )
    shadowed = [*PREDICTIONS, *(prediction(n, 0.7) for n in range(20))]
    assert "`predictions.version` is not mapped" in problem(check(shadowed))
    reviews = [*LABELS, *(label(n, 1 - n % 2) for n in range(8))]
    assert "map `labels.time`" in problem(check(labels=reviews, config_labels={"time": None}))


def test_a_model_far_worse_than_chance(check):
    decided, labelled = [prediction(n, n % 2) for n in range(40)], [label(n, 1 - n % 2) for n in range(40)]
    decided.append(PREDICTIONS[-1] | {"id": "last"})
    assert "`score_for: negative`" in problem(check(decided, labelled))
    assert check(decided, labelled, config_predictions={"score_for": "negative"}).status == 0
    assert check(decided, labelled[:4]).status == 0, "four cases prove nothing"

    decided = [prediction(n, "abc"[n % 3]) for n in range(60)] + [prediction(60, "a", at="2026-01-06")]
    keys = {
        "classes": ["a", "b", "c"],
        "metrics": [],
        "config_predictions": {"score": None, "threshold": None, "prediction": "score"},
    }
    assert "right in 0 of 60" in problem(check(decided, [label(n, "bca"[n % 3]) for n in range(60)], **keys))


def test_a_logged_decision_that_the_threshold_does_not_give(check):
    decided = [prediction(n, n / 20, decision=n >= 15) for n in range(20)] + PREDICTIONS[-1:]
    assert "in 5 of 20 predictions the field decision disagrees" in problem(check(decided))
    done = check(
        [*decided[:-1], decided[-1] | {"decision": True}], config_predictions={"prediction": "decision"}
    )
    assert done.status == 0 and "in 5 of 21 predictions the logged decision is not" in done.out
    assert "disagrees" not in check(decided, config_predictions={"threshold": 0.75}).out


def test_settings_that_do_less_than_they_seem_to(check):
    counted = [one | {"at": 1767605400 + 86400 * (one["id"] == 20)} for one in PREDICTIONS]
    assert "`timezone` is not applied" in check(counted, config_predictions={"timezone": "Asia/Tokyo"}).out
    sized = [one | {"size": one["id"] or "large"} for one in PREDICTIONS]
    assert "size is no number" in check(sized, cohorts={"size": {"edges": [5]}}).out
