"""`init` and `check` on samples whose labels are drawn, blocked, shadowed or only positive."""

import numpy as np
import pandas as pd
import pytest

from cohortwatch.monitor.parse import parse_monitor
from tests.streams.cli.commands import run, write

CASES = 6_000


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture
def cases(random):
    truth = random.random(CASES) < 0.2
    return pd.DataFrame(
        {
            "id": [f"c{n}" for n in range(CASES)],
            "region": random.choice(["north", "south"], CASES),
            "score": (0.3 * truth + 0.7 * random.random(CASES)).round(3),
            "label": truth.astype(int),
        }
    )


@pytest.fixture
def onboard(tmp_path):
    class Onboarding:
        def __init__(self, cases, labelled=slice(None), label_columns=("id", "label")):
            labels = cases[labelled][list(label_columns)].drop_duplicates()
            self.files = [
                write(tmp_path / name, table.to_csv(index=False))
                for name, table in (("p.csv", cases.drop(columns="label")), ("l.csv", labels))
            ]
            drafted = run("init", *self.files)
            assert drafted.status == 0, drafted.err
            self.text, self.monitor = drafted.out, parse_monitor(drafted.out)
            self.source = self.monitor.predictions

        def check(self, without=(), **changes):
            lines = [line for line in self.text.splitlines() if line.partition(":")[0].strip() not in without]
            text = "\n".join(lines)
            for key, value in changes.items():
                text = text.replace("\npredictions:", f"\npredictions:\n  {key}: {value}")
            return run("check", *self.files, "--config", write(tmp_path / "m.yaml", text))

    return Onboarding


def test_a_plain_sample_needs_nothing(cases, random, onboard):
    done = onboard(
        cases.assign(status=random.choice(["a", "b"], CASES), user_id=np.arange(CASES)),
        random.random(CASES) < 0.5,
    )
    assert (done.source.optional_columns, done.source.observed, done.monitor.labels.default) == (
        [],
        "all",
        None,
    )
    assert "Keys to consider" not in done.check().out


def test_a_review_sample(cases, random, onboard):
    chance = np.where(cases.score >= 0.5, 0.3, 0.02)
    cases = cases.assign(review_prob=chance, reviewed=random.random(CASES) < chance, wrong_chance=chance / 2)
    done = onboard(cases.drop(columns="wrong_chance"), cases.reviewed)
    assert (done.source.score, done.source.observed_chance) == ("score", "review_prob")
    assert (done.source.observed, list(done.monitor.cohorts)) == ({"reviewed": ["True"]}, ["region"])
    assert (
        f"observed cases stand for {(1 / chance[cases.reviewed]).sum():,.0f}, and there are 6,000"
        in done.check().out
    )
    assert "`observed_chance: review_prob`" in done.check(without=["observed", "observed_chance"]).out

    write(done.files[0], cases.drop(columns="label").to_csv(index=False))
    mistaken = done.check(without=["observed_chance"], observed_chance="wrong_chance")
    assert mistaken.status == 2
    assert "PROBLEM by their chances" in mistaken.out


def test_a_holdout_among_blocked_flags(cases, random, onboard):
    flagged, through = cases.score >= 0.5, random.random(CASES) < 0.05
    action = np.where(flagged, np.where(through, "holdout", "block"), "approve")
    done = onboard(cases.assign(action=action, holdout_chance=np.where(flagged, 0.05, 1)), action != "block")
    assert (done.source.observed, done.source.observed_chance) == (
        {"action": ["approve", "holdout"]},
        "holdout_chance",
    )


def test_a_holdout_from_all_cases(cases, random, onboard):
    held = random.random(CASES) < 0.05
    done = onboard(cases.assign(holdout=held.astype(int), holdout_rate=0.05), held | (cases.score < 0.5))
    assert (done.source.observed, done.source.observed_chance) == ({"holdout": ["1"]}, "holdout_rate")


def test_a_chance_without_a_marker_or_a_marker_without_a_chance_is_asked_about(cases, random, onboard):
    drawn = random.random(CASES) < 0.1
    for fields, line in (
        ({"sample_rate": 0.1}, "# observed_chance: sample_rate"),
        ({"sampled": drawn}, "# observed: {sampled: [True]}"),
    ):
        done = onboard(cases.assign(**fields), drawn)
        assert line in done.text
        assert not done.source.optional_columns


@pytest.mark.parametrize("observed", ["flagged", "unflagged"])
def test_labels_for_one_decision_only(cases, onboard, observed):
    done = onboard(cases, (cases.score >= 0.5) == (observed == "flagged"))
    assert done.source.observed == observed
    assert f"warning `observed: {observed}`" in done.check(without=["observed"]).out


@pytest.mark.parametrize("columns", [("id", "label"), ("id",)])
@pytest.mark.parametrize("blocked", [False, True])
def test_only_positive_labels(cases, onboard, blocked, columns):
    done = onboard(cases, (cases.label == 1) & ~(blocked & (cases.score >= 0.5)), columns)
    assert (done.monitor.labels.default, done.source.observed) == ("0", "unflagged" if blocked else "all")
    assert ("can a flagged case get a label?" in done.text) != blocked
    assert "warning `default: 0`" in done.check(without=["default"]).out


def test_a_label_column_that_is_still_empty_makes_no_case_positive(cases, tmp_path):
    sides = {"p.csv": cases.drop(columns="label"), "l.csv": cases[["id"]].assign(label=None)}
    files = [write(tmp_path / name, table.to_csv(index=False)) for name, table in sides.items()]
    assert "name it with --label" in run("init", *files).complaint()


def test_customers_and_amounts(cases, random, onboard):
    amount = random.lognormal(4, 1, CASES).round(2)
    done = onboard(cases.assign(customer_id=random.integers(0, 400, CASES), amount=amount))
    assert (done.source.id, done.source.cluster, done.source.weight) == ("id", "customer_id", None)
    valued = parse_monitor(done.text.replace("# weight", "weight")).predictions
    assert (valued.weight, valued.weight_cap) == (
        "amount",
        pytest.approx(np.quantile(amount, 0.99), rel=0.05),
    )
    assert "warning `cluster: customer_id`" in done.check(without=["cluster"]).out


@pytest.mark.parametrize(
    ("field", "served", "shadow"),
    [("role", "champion", "challenger"), ("is_shadow", "false", "true"), ("served", "1", "0")],
)
def test_a_marker_of_the_served_version(cases, onboard, field, served, shadow):
    both = [
        cases.assign(model_version=name, **{field: mark}) for name, mark in (("v1", shadow), ("v2", served))
    ]
    done = onboard(pd.concat(both, ignore_index=True))
    assert (done.source.served, list(done.monitor.cohorts)) == ({field: [served]}, ["region"])
    assert "# served: {FIELD: VALUE}" in onboard(pd.concat(both, ignore_index=True).drop(columns=field)).text


def test_an_id_of_two_fields(cases, onboard):
    months = [f"2026-{n // 1000 + 1:02}-01" for n in range(CASES)]
    monthly = cases.drop(columns="id").assign(customer_id=np.arange(CASES) % 1000, month=months)
    done = onboard(monthly, label_columns=("customer_id", "month", "label"))
    assert (done.source.id, done.source.time) == (["customer_id", "month"], "month")
    assert "6,000 of 6,000 labelled ids" in done.check().out


def test_cohort_fields_in_another_file(cases, onboard, tmp_path):
    done = onboard(cases.drop(columns="region"))
    assert "use --attributes" in done.text
    requests = write(
        tmp_path / "r.csv", cases[["id", "region"]].rename(columns={"id": "ref"})[::4].to_csv(index=False)
    )
    files = [*done.files, "--attributes", requests]
    text = run("init", *files).out
    assert (parse_monitor(text).attributes.id, parse_monitor(text).cohorts["region"].side) == (
        "ref",
        "attributes",
    )
    checked = run("check", *files, "--config", write(tmp_path / "m.yaml", text))
    assert "PROBLEM only 1,500 of 6,000 predicted ids (25.0%) have attributes" in checked.out
    assert "name it with --attributes" in run("check", *done.files, "--config", tmp_path / "m.yaml").err
    unmarked = write(tmp_path / "u.yaml", done.text + "cohorts: {region: {values: [north]}}")
    assert "mark the cohort `from: attributes`" in run("check", *done.files, "--config", unmarked).err
    labels = write(tmp_path / "l.csv", cases[["id", "label", "region"]].to_csv(index=False))
    assert "--attributes" in run("init", done.files[0], labels, "--by", "region").complaint()
