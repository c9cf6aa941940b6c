"""Run by the peers' Python: from cases.parquet in the working directory to answer.json."""

import json
import logging
import sys
import warnings
from pathlib import Path

import nannyml
import pandas as pd
from sklearn.metrics import f1_score, roc_auc_score

REFERENCE_DAYS = 56
COLUMNS = {
    "y_pred_proba": "score",
    "y_pred": "flagged",
    "y_true": "label",
    "problem_type": "classification_binary",
}


def dated(cases, days):
    return cases.assign(at=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))  # a Monday


def whole_weeks(cases):
    cases = dated(cases, cases.day)[cases.day < (cases.day.max() + 1) // 7 * 7]
    return cases[cases.day < REFERENCE_DAYS], cases[cases.day >= REFERENCE_DAYS]


def cbpe(metrics, reference, analysis, period):
    estimator = nannyml.CBPE(metrics=metrics, timestamp_column_name="at", chunk_period=period, **COLUMNS)
    return estimator.fit(reference).estimate(analysis).filter(period="analysis").to_df()


def alerts(cases):
    from evidently import Report
    from evidently.presets import DataDriftPreset

    reference, analysis = whole_weeks(cases)
    estimates = cbpe(["recall", "precision"], reference, analysis.drop(columns="label"), "W")
    calculator = nannyml.UnivariateDriftCalculator(["score"], timestamp_column_name="at", chunk_period="W")
    drift = calculator.fit(reference).calculate(analysis).filter(period="analysis").to_df()

    def drifted(week):
        run = Report([DataDriftPreset()]).run(week[["score"]], reference[["score"]])
        return run.dict()["metrics"][0]["value"]["count"] > 0

    return {
        "NannyML's CBPE, recall or precision": (estimates.recall.alert | estimates.precision.alert).tolist(),
        "NannyML's drift of the score": drift["score"]["jensen_shannon"].alert.tolist(),
        "Evidently's drift of the score": [drifted(week) for _, week in analysis.groupby(analysis.day // 7)],
    }


def recall(cases):
    weeks = cbpe(["recall"], *whole_weeks(cases), "W").recall
    return {
        "true": (1 - weeks.realized).tolist(),
        "estimated": (1 - weeks.value).tolist(),
        "alerts": weeks.alert.tolist(),
    }


def ranks(cases):
    return [[roc_auc_score(s.label, s.score), f1_score(s.label, s.flagged)] for _, s in cases.groupby("set")]


def employment(_):
    reference, analysis, targets = nannyml.load_us_census_ma_employment_data()
    cases = pd.concat([reference, analysis.merge(targets, on="id")], ignore_index=True)
    names = {
        "predicted_probability": "score",
        "prediction": "flagged",
        "employed": "label",
        "SEX": "sex",
        "AGEP": "age",
        "RAC1P": "race",
    }
    return {new: cases[old].astype(float).tolist() for old, new in names.items()} | {
        "reference": len(reference)
    }


def estimates(cases):
    """For each look: fitted to everyone's reference, and to its cohort's. A reference has the look -1."""
    references = {cohort: dated(rows, rows.day) for cohort, rows in cases[cases.look < 0].groupby("cohort")}
    asked = cases[cases.look >= 0]

    def fitted(cohort, rows):
        analysis = dated(rows, 1000 + rows.look).drop(columns="label")
        found = cbpe(["accuracy", "recall", "precision"], references[cohort], analysis, "D")
        rates = {
            "accuracy": found.accuracy.value,
            "misses": 1 - found.recall.value,
            "precision": found.precision.value,
        }
        return pd.DataFrame(rates).set_index(rows.look.unique())

    own = pd.concat(fitted(*each) for each in asked.groupby("cohort")).sort_index()
    return [fitted(0, asked).to_numpy().tolist(), own.to_numpy().tolist()]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    question = {each.__name__: each for each in (alerts, recall, ranks, employment, estimates)}[sys.argv[1]]
    Path("answer.json").write_text(json.dumps(question(pd.read_parquet("cases.parquet"))))
