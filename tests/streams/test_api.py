import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest

import cohortwatch
from tests.inputs import monitor
from tests.streams.cli.commands import ADULT, run, write

FILES = ADULT / "predictions.csv", ADULT / "labels.csv"
OPTIONS = {"config": ADULT / "monitor.yaml", "as_of": "2026-06-08"}


@pytest.fixture(scope="module")
def from_files():
    return cohortwatch.audit(*FILES, **OPTIONS)


@pytest.mark.parametrize(
    "read",
    [
        pd.read_csv,
        lambda path: pd.read_csv(
            path, index_col=0, parse_dates=[1], dtype={"sex": "category", "age": "Int8"}
        ),
        pl.read_csv,
        lambda path: pl.scan_csv(path, try_parse_dates=True, schema_overrides={"sex": pl.Categorical}),
        pyarrow.csv.read_csv,
    ],
)
def test_frames_give_the_report_of_the_files(from_files, read):
    assert cohortwatch.audit(*map(read, FILES), **OPTIONS) == from_files


def test_python_objects_of_mixed_types():
    frame = pd.DataFrame(
        {"y": [1, "no", True, None, pd.NA, np.nan], "p": [True] * 6, "unused": [object()] * 6}
    )
    everyone = cohortwatch.audit(frame, label="y", prediction="p").cohorts[0]
    assert (everyone.true_positives, everyone.false_positives, everyone.missing) == (2, 1, 3)


def test_mistakes():
    with pytest.raises(cohortwatch.BadInput, match="the frame, row 1: y '2'"):
        cohortwatch.audit({"y": [1, 2], "p": [1, 1]}, label="y", prediction="p")
    with pytest.raises(TypeError, match="lable"):
        cohortwatch.audit({}, lable="y")


@pytest.fixture(scope="module")
def incident():
    """Ninety days, in which the south misses half its positives from the 30th to the 45th."""
    rng = np.random.default_rng(4)
    day = np.repeat(np.arange(90), 200)
    south = rng.random(len(day)) < 0.5
    missed = rng.random(len(day)) < np.where(south & (day >= 30) & (day < 45), 0.5, 0.03)
    columns = {"id": np.arange(len(day)), "at": np.datetime64("2026-01-01T12:00:00") + day * 86400}
    columns |= {"score": 1.0 - missed, "label": day >= 0, "region": np.where(south, "south", "north")}
    return pd.DataFrame(columns), monitor(
        bucket="1d", budgets=[{"metric": "false_negative_rate", "max": 0.1}]
    )


def test_a_backtest_dates_an_incident_as_audits_of_those_days_would(incident):
    frame, config = incident
    episodes = cohortwatch.backtest(frame, config=config).findings
    [episode] = (
        e for e in episodes if e.finding.kind == "budget" and e.finding.cohort == {"region": "south"}
    )
    assert "2026-02-01" < episode.confirmed_at.isoformat() < "2026-02-05"
    assert "2026-02-16" < episode.resolved_at.isoformat() < "2026-03-15"
    assert {"region": "north"} not in [e.finding.cohort for e in episodes]
    assert episode.finding in cohortwatch.audit(frame, config=config, as_of=episode.confirmed_at).findings
    for moment in (episode.raised_at - pd.Timedelta(days=1), episode.resolved_at):
        findings = cohortwatch.audit(frame, config=config, as_of=moment).findings
        assert episode.finding.id not in [finding.id for finding in findings]


def test_the_backtest_command(incident, tmp_path):
    frame, config = incident
    frame.to_parquet(tmp_path / "a.parquet")
    words = ["backtest", tmp_path / "a.parquet", "--config", write(tmp_path / "m.yaml", config), "--every"]
    outcome = run(*words, "10d")
    assert outcome.status == 0
    assert all(text in outcome.out for text in ("Raised 2026-02", "resolved 2026-0", "south"))
    assert "more than 10,000 steps" in run(*words, "1s").complaint()


def test_a_backtest_dates_verdicts():
    turns = cohortwatch.backtest(*FILES, every="4w", **OPTIONS).verdicts
    assert [turn.verdict for turn in turns] == ["hold", "promote"]
    assert cohortwatch.gate(*FILES, **OPTIONS | {"as_of": turns[1].at}).verdict == "promote"
