import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from cohortwatch.monitor.parse import parse_monitor
from tests.inputs import MARKUP, confusion, row
from tests.records import EXAMPLES
from tests.streams.cli.commands import ADULT, run, write

START = datetime(2026, 1, 1, tzinfo=UTC)


def claims(count=300, label=lambda n: n % 2, stamp=datetime.isoformat):
    """Both tables have a serial `id` of their own. Labels take 1 to 10 days."""
    chance = random.Random(0)
    predictions = [
        {
            "id": n,
            "claimRef": f"K{n * 7919}",
            "createdAt": stamp(START + timedelta(hours=3 * n)),
            "fraud_probability": round(chance.random(), 3),
            "amount": round(chance.uniform(5, 900), 2),
            "country": chance.choice(["NO", "NA", "SE", "se "]),
            "customer_age": chance.randrange(18, 90),
        }
        for n in range(count)
    ]
    labels = [
        {
            "id": n,
            "claimRef": one["claimRef"],
            "reviewer": f"r{n % 3}",
            "outcome": label(n),
            "closed": stamp(START + timedelta(hours=3 * n, days=1 + n % 10)),
        }
        for n, one in enumerate(predictions)
    ]
    return predictions, labels


@pytest.fixture
def init(tmp_path):
    def drafted(tables, *options, suffix=".csv"):
        drafted.files = [write(tmp_path / f"{index}{suffix}", table) for index, table in enumerate(tables)]
        return run("init", *drafted.files, *options)

    return drafted


def audited(init, done, tmp_path):
    assert done.status == 0, done.err
    return run(
        "audit", *init.files, "--config", write(tmp_path / "m.yaml", done.out), "--format", "json"
    ).json()


def test_the_draft_for_the_adult_data_gives_the_counts_of_its_own_monitor(tmp_path):
    files, drafted = [ADULT / "predictions.csv", ADULT / "labels.csv"], tmp_path / "monitor.yaml"
    assert run("init", *files, "--output", drafted).status == 0
    mine, theirs = (
        run("audit", *files, "--config", config, "--as-of", "2026-12-31", "--format", "json").json()
        for config in (drafted, ADULT / "monitor.yaml")
    )
    assert (
        confusion(row(mine, "b", sex="Female")) == confusion(row(theirs, "b", sex="Female")) != (0, 0, 0, 0)
    )
    assert "exists already" in run("init", *files, "--output", drafted).complaint()


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_likely_fields_cohorts_and_delays(init, suffix):
    done = init(claims(), suffix=suffix)
    monitor = parse_monitor(done.out)
    decided, labelled = monitor.predictions, monitor.labels
    assert (decided.id, decided.time, decided.score) == ("claimRef", "createdAt", "fraud_probability")
    assert (labelled.id, labelled.time, labelled.label) == ("claimRef", "closed", "outcome")
    assert list(monitor.cohorts) == ["country", "customer_age"]
    assert [word.upper() for word in monitor.cohorts["country"].values] == ["NA", "NO", "SE"]
    assert len(monitor.cohorts["customer_age"].edges) == 3
    assert monitor.maturity == "10d"
    assert "CHECK: use the threshold" in done.out and "1, true and yes are positive" in done.out


def test_the_commented_rules_are_valid_once_uncommented():
    text = run("init", ADULT / "predictions.csv", ADULT / "labels.csv").out
    head, _, rules = text.partition("# budgets")
    monitor = parse_monitor(head + ("budgets" + rules).replace("\n# ", "\n"))
    assert monitor.budgets and monitor.gaps and monitor.comparisons


def test_the_positive_class_is_never_guessed(init):
    tables = claims(label=lambda n: "fraud" if n % 9 == 0 else "Fine")
    assert "'Fine', 'fraud'; say which of them is positive with --positive" in init(tables).complaint()
    assert "fraud" in init(tables, "--positive", "fruad").complaint()
    labels = parse_monitor(init(tables, "--positive", "FRAUD").out).labels
    assert labels.words == {"fraud": 1, "fine": 0}
    for pair in ((1, 2), (-1, 1)):
        assert "--positive" in init(claims(label=lambda n, pair=pair: pair[n % 2])).complaint()


def test_nor_is_the_class_that_a_probability_is_for(init):
    table = [{"label": n % 2, "probabilities": [0.25, 0.75]} for n in range(9)]
    assert "'probabilities.0' or 'probabilities.1'" in init([table], suffix=".jsonl").complaint()


def test_zero_may_be_the_positive_class(init, tmp_path):
    table = [{"label": 0, "prediction": 0}] * 3 + [
        {"label": 1, "prediction": 0},
        {"label": 1, "prediction": 1},
    ]
    assert confusion(row(audited(init, init([table], "--positive", "0"), tmp_path))) == (3, 0, 1, 1)


def test_one_table_without_ids_or_times(init, tmp_path):
    table = [{"y_true": n % 2, "y_pred": int(n % 4 == 1), "group": "ab"[n // 20]} for n in range(40)]
    assert confusion(row(audited(init, init([table]), tmp_path), group="a")) == (5, 5, 0, 10)


def test_several_classes_and_numbers(init):
    table = [{"actual": "xyz"[n % 3], "predicted": "xyz"[n % 2]} for n in range(30)]
    assert parse_monitor(init([table]).out).classes == ["x", "y", "z"]
    table = [{"actual": n + 0.5, "predicted": n * 1.1} for n in range(101)]
    assert parse_monitor(init([table]).out).error_cap == 100


def test_a_date_format_is_written_down_or_asked_for(init):
    def stamp(moment):
        return moment.strftime("%d/%m/%Y")

    assert parse_monitor(init(claims(stamp=stamp)).out).predictions.time_format == "%d/%m/%Y"
    few = claims(12, stamp=stamp)
    assert "--time-format" in init(few).complaint()
    assert parse_monitor(init(few, "--time-format", "%d/%m/%Y").out).labels.time_format == "%d/%m/%Y"


def test_users_text_stays_text_in_the_file(init):
    words = [*MARKUP, "a: b # c", "- [x]", "\x1b[2J", "007", "é\u2028é"]
    table = [{"label": n % 2, "score": 0.5, "region\nowner: x": word} for n, word in enumerate(words * 2)]
    done = init([table])
    monitor = parse_monitor(done.out)
    assert (monitor.owner, sorted(monitor.cohorts["region\nowner: x"].values)) == (
        "unassigned",
        sorted(words),
    )
    assert "\x1b" not in done.out


def test_what_is_given_is_used_and_a_typo_is_named(init):
    done = init(
        claims(), "--by", "amount", "--threshold", "0.8", "--maturity", "2w", "--name", "mine", "--id", "id"
    )
    monitor = parse_monitor(done.out)
    assert (list(monitor.cohorts), monitor.predictions.threshold, monitor.maturity) == (["amount"], 0.8, "2w")
    assert (monitor.name, monitor.predictions.id, monitor.labels.id) == ("mine", "id", "id")
    assert "country" in init(claims(), "--by", "contry").complaint()
    assert "--label" in init([[{"score": 0.5, "x": 1.5}]]).complaint()


def test_a_dump_of_debezium_changes(init):
    (folder,) = (example for example in EXAMPLES if example.name == "debezium")
    lines = [(folder / f"{side}.jsonl").read_text().splitlines() for side in ("predictions", "labels")]
    tables = [[value for line in side if (value := json.loads(line)["value"])] for side in lines]
    labels = parse_monitor(init(tables, suffix=".jsonl").out).labels
    assert (labels.envelope, labels.id, labels.time, labels.label) == (
        "debezium",
        "case_id",
        "reviewed_on",
        "genuine",
    )
