"""Labels that the decision shapes, and feeds that are slow or broken."""

import numpy as np

from benchmarks.study.traffic import Chargebacks, weekend
from benchmarks.study.world import FNR, START, STRUCK, arrivals, hidden, known_on, ledger_of, observed
from cohortwatch.instants import DAY, HOUR
from cohortwatch.report.build import Reporter

DEFAULT = {"default": 0}
FPR = "false_positive_rate"
ONLY_POSITIVES = np.array([0, 1])


def precision_of(setting):
    hits = setting.positive * (1 - setting.miss)
    return hits / (hits + (1 - setting.positive) * setting.false_alarm)


def precision_rules(setting):
    floor = 0.93 * precision_of(setting)
    return {"budgets": [{"metric": "precision", "min": floor}], "changes": [{"metric": "precision"}]}


def findings_on(monitor, feed, days):
    reporter = Reporter(monitor)
    return (reporter.decisions(feed.ledger(day), START + day * DAY)[1] for day in days)


def none_confirmed(monitor, feed, days):
    return not any(f.certainty == "confirmed" for found in findings_on(monitor, feed, days) for f in found)


def blocked(rng, setting):
    """No finding; miss rate and precision undefined; frauds among the approved are named, and right"""
    truth = setting.truth(rng, 60, miss=1.9 * setting.miss)
    budgets = [{"metric": FNR, "max": 2.5 * setting.miss}, {"metric": "precision", "min": 0.3}]
    monitor = setting.monitor(DEFAULT, budgets=budgets, metrics=[FNR, "precision", "false_omission_rate"])
    leak = rng.choice([0.0, 0.003])
    ledger = ledger_of({"v1": observed(truth, rng.binomial(truth, [[0, 1], [0, leak]]))})
    report = Reporter(monitor).report(ledger, setting.matured(59), labels_complete=True)
    approved, rates = truth[:59, :, 0].sum(axis=(0, 1)), report.cohorts[0].metrics
    return (
        not report.findings
        and all(row.metrics[name].estimate is None for row in report.cohorts for name in (FNR, "precision"))
        and rates["false_omission_rate"].estimate == approved[1] / approved.sum()
        and any("false_omission_rate" in spot for spot in report.blind_spots)
        and not any("flagged none" in spot for spot in report.blind_spots)
    )


def stratified_review(rng, setting):
    """The intervals hold the true rates, and only the miss rate has findings; its estimate, for a true 40"""
    truth = setting.truth(rng, 181, miss=0.4, false_alarm=0.02)
    budgets = [{"metric": FNR, "max": 0.12}, {"metric": FPR, "max": 0.05}]
    monitor = setting.monitor({"missing": "at_random"}, budgets=budgets)
    ledger = ledger_of({"v1": hidden(rng, truth, [[0.991], [0.85]])})
    report = Reporter(monitor).report(ledger, setting.matured(180))
    misses, alarms = (report.cohorts[0].metrics[name] for name in (FNR, FPR))
    covered = misses.lower < 0.4 < misses.upper and alarms.lower < 0.02 < alarms.upper
    return covered and {f.metric for f in report.findings} == {FNR}, round(100 * misses.estimate)


def only_flags_reviewed(rng, setting):
    """The miss rate is undefined, and precision is not"""
    truth = setting.truth(rng, 31, miss=0.5)
    ledger = ledger_of({"v1": observed(truth, truth * [[0], [1]])})
    report = Reporter(setting.monitor({"missing": "at_random"})).report(ledger, setting.matured(30))
    rates = [row.metrics for row in report.cohorts]
    return all(each[FNR].estimate is None and each["precision"].estimate for each in rates)


def misses_go_unreported(share, region=slice(None)):
    def case(rng, setting):
        """The finding stays, and the feed is named"""
        stop, end = 60 + setting.maturity, 150 + setting.maturity
        truth = setting.truth(rng, end, miss=2.5 * setting.miss)
        feed = Chargebacks.in_time(rng, setting, truth).lose(rng, stop, share, 0, region)
        monitor = setting.monitor(DEFAULT, budgets=[{"metric": FNR, "max": 1.2 * setting.miss}])
        cohort = {} if region == slice(None) else {"region": f"r{region}"}
        looks = findings_on(monitor, feed, range(stop, end + 1, 5))
        found = [[finding for finding in findings if finding.cohort == cohort] for findings in looks]
        return all(found) and any("Labels of unflagged cases" in spot for spot in found[-1][0].blind_spots)

    return case


def labels_are_lost(share, region=slice(None), seasons=False):
    def case(rng, setting):
        """No confirmed finding on precision"""
        start, end = 60 + setting.maturity, 130 + setting.maturity
        # Flagging more at weekends leaves precision as it is.
        level = np.where(weekend(end), 0.4, 1.0) if seasons else 1.0
        truth = setting.truth(
            rng, end, positive=level * setting.positive, false_alarm=level * setting.false_alarm
        )
        feed = Chargebacks.in_time(rng, setting, truth).lose(rng, start, share, region=region)
        return none_confirmed(
            setting.monitor(DEFAULT, **precision_rules(setting)), feed, range(start, end, 3)
        )

    return case


def whole_days_are_lost(rng, setting):
    """No finding on precision"""
    truth = setting.truth(rng, 91)
    kept = ((np.arange(91) < 30) | (rng.random(91) > 0.3))[:, None, None, None]
    ledger = ledger_of({"v1": observed(truth, truth * ONLY_POSITIVES * kept)})
    reporter = Reporter(setting.monitor(DEFAULT, **precision_rules(setting)))
    looks = (
        reporter.decisions(ledger, setting.matured(day), labels_complete=True) for day in range(31, 91, 4)
    )
    return not any(findings for _, findings in looks)


def inverted_release(rng, setting):
    """Confirmed, and not taken for blocking"""
    truth = setting.truth(rng, 61)
    truth[10:] = truth[10:, :, ::-1].copy()
    monitor = setting.monitor(DEFAULT, budgets=[{"metric": FNR, "max": 1.2 * setting.miss}])
    ledger = ledger_of({"v1": observed(truth, truth * ONLY_POSITIVES)})
    findings = Reporter(monitor).decisions(ledger, setting.matured(60), labels_complete=True)[1]
    return any(
        f.certainty == "confirmed" and f.metric == FNR and not f.cohort and (f.estimate or 0) > 0.7
        for f in findings
    )


def blocked_in_one_region(rng, setting):
    """No finding; that region's miss rate is undefined, and the overall intervals hold the true rates"""
    truth = setting.truth(rng, 61)
    labelled = truth * ONLY_POSITIVES
    labelled[:, STRUCK, 1] = 0
    monitor = setting.monitor(DEFAULT, **precision_rules(setting))
    ledger = ledger_of({"v1": observed(truth, labelled)})
    report = Reporter(monitor).report(ledger, setting.matured(60), labels_complete=True)
    undefined = [row.cohort for row in report.cohorts if row.metrics[FNR].estimate is None]
    misses, precision = (report.cohorts[0].metrics[name] for name in (FNR, "precision"))
    return (
        undefined == [{"region": f"r{STRUCK}"}]
        and not report.findings
        and misses.lower < setting.miss < misses.upper
        and precision.lower < precision_of(setting) < precision.upper
    )


def review_differs_by_region(rng, setting):
    """The overall interval holds the true miss rate"""
    largest = np.arange(8) == 0
    truth = setting.truth(rng, 91, miss=np.where(largest, 0.3, 0.03))
    lost = np.where(largest[:, None, None], [[0.5], [0.1]], [[0.95], [0.5]])
    monitor = setting.monitor({"missing": "at_random"}, metrics=[FNR])
    report = Reporter(monitor).report(ledger_of({"v1": hidden(rng, truth, lost)}), setting.matured(90))
    return (
        report.cohorts[0].metrics[FNR].lower < 0.4 * 0.3 + 0.6 * 0.03 < report.cohorts[0].metrics[FNR].upper
    )


def precision_really_falls(rng, setting):
    """Confirmed; the days that takes"""
    end = 100 + setting.maturity
    alarms = np.where(np.arange(end)[:, None] < 60, 1, 2) * setting.false_alarm
    feed = Chargebacks.in_time(rng, setting, setting.truth(rng, end, false_alarm=alarms))
    looks = findings_on(setting.monitor(DEFAULT, **precision_rules(setting)), feed, range(end - 39, end))
    days = (day for day, found in enumerate(looks, 1) if any(f.certainty == "confirmed" for f in found))
    return np.isfinite(taken := next(days, np.inf)), taken


def fix_under_default(blocking):
    def case(rng, setting):
        """The finding resolves, and stays so; the days that takes"""
        end = 140 + setting.maturity
        miss = np.where(np.arange(end)[:, None] < 60, 2.5, 0.8) * setting.miss
        feed = Chargebacks.in_time(rng, setting, setting.truth(rng, end, miss=miss)).lose(rng, 0, blocking, 1)
        name, scale = ("false_omission_rate", setting.positive / 0.85) if blocking else (FNR, 1.0)
        monitor = setting.monitor(DEFAULT, budgets=[{"metric": name, "max": 1.2 * setting.miss * scale}])
        looks = findings_on(monitor, feed, range(end - 79, end, 4))
        still = [any(not finding.cohort for finding in found) for found in looks]
        return still == sorted(still, reverse=True) and still[0] and not still[-1], 1 + 4 * sum(still)

    return case


def late_labels(rng, setting):
    """No confirmed finding on precision"""
    end = 3 * setting.maturity + 40
    feed = Chargebacks.after(
        rng, setting, setting.truth(rng, end), lambda age: 1 - 0.23 ** (age / setting.maturity)
    )
    days = [*range(setting.maturity + 1, setting.maturity + 10), *range(setting.maturity + 10, end, 7)]
    return none_confirmed(setting.monitor(DEFAULT, **precision_rules(setting)), feed, days)


def labels_after_retention(rng, setting):
    """No confirmed finding on precision, once such labels have come for half a maturity"""
    first, end = 5 * setting.maturity // 2, 5 * setting.maturity + 40

    def known_by(age):
        return 0.77 * np.minimum(age / setting.maturity, 1.0) + 0.23 * (age >= first)

    feed = Chargebacks.after(rng, setting, setting.truth(rng, end), known_by)
    days = range(3 * setting.maturity + 1, end, 9)
    return none_confirmed(setting.monitor(DEFAULT, **precision_rules(setting)), feed, days)


def slow_misses(rng, setting):
    """The worst case holds the true miss rate, and a blind spot names those labels"""
    end, miss = 2 * setting.maturity, 1.6 * setting.miss
    medians = np.array([[0.83], [0.1]]) * setting.maturity
    feed = Chargebacks.after(
        rng, setting, setting.truth(rng, end, miss=miss), lambda age: 1 - 0.5 ** (age / medians)
    )
    report = Reporter(setting.monitor(DEFAULT)).report(feed.ledger(end), START + end * DAY)
    named = any("labels of unflagged cases come after maturity" in spot for spot in report.blind_spots)
    return named and report.cohorts[0].metrics[FNR].worst_upper > miss


def stray_label(rng, setting):
    """The frame and the counts stay as they are"""
    dead = 40 + setting.maturity
    now = dead + int(rng.integers(1, 30))
    feed = Chargebacks.in_time(rng, setting, setting.truth(rng, now)).lose(rng, dead)
    reporter, as_of = Reporter(setting.monitor(DEFAULT)), START + now * DAY
    before, after = (reporter.report(feed.ledger(now, strays), as_of) for strays in ([], [as_of + 23 * HOUR]))
    return (before.frame, before.cohorts) == (after.frame, after.cohorts)


def chargebacks_ramp_up(rng, setting):
    """No word of labels that stopped or fell, and none is missing"""
    setting = setting._replace(maturity=90)
    feed = Chargebacks.after(rng, setting, setting.truth(rng, 300), lambda age: np.clip((age - 5) / 85, 0, 1))
    reporter = Reporter(setting.monitor(DEFAULT, metrics=[FNR]))
    reports = [reporter.report(feed.ledger(day), START + day * DAY) for day in (92, 100, 130, 200, 300)]
    spots = [spot for report in reports for spot in report.blind_spots]
    return not any(spot.startswith("Labels") for spot in spots) and not any(
        r.cohorts[0].missing for r in reports
    )


def before_maturity(rng, setting):
    """The finding gives a bound that holds, and no estimate"""
    truth, name = setting.truth(rng, 6, miss=0.5), "negative_predictive_value"
    counts = known_on(6, truth, arrivals(rng, truth * ONLY_POSITIVES, 1))
    true_rate = truth[:, :, 0, 0].sum() / truth[:, :, 0].sum()
    monitor = setting.monitor(
        {"final": True, **DEFAULT}, budgets=[{"metric": name, "min": (3 + true_rate) / 4}]
    )
    findings = Reporter(monitor).decisions(ledger_of({"v1": counts}), START + 6 * DAY, labels_complete=True)[
        1
    ]
    bounded = (
        f.estimate is None and f.upper > true_rate and " was at most " in f.summary for f in findings[:1]
    )
    return any(bounded)


CASES = {
    "`default`; flagged cases are blocked, and none or 0.3% get through": blocked,
    "The same in one region only": blocked_in_one_region,
    "`default`; a release is inverted": inverted_release,
    "Review of 15% of flagged cases and 0.9% of the rest; `at_random`": stratified_review,
    "Review at rates that differ by class and by region": review_differs_by_region,
    "Only flagged cases get labels": only_flags_reviewed,
    "`default`; a lasting breach; the labels of unflagged cases stop": misses_go_unreported(1.0),
    "The same, with 70% of them lost": misses_go_unreported(0.7),
    "The same, with all of them lost in the largest region": misses_go_unreported(1.0, 0),
    "`default`; 30% of all labels are lost from some day": labels_are_lost(0.3),
    "The same for 12%, with quiet weekends": labels_are_lost(0.12, seasons=True),
    "The same for 60%, in one region": labels_are_lost(0.6, STRUCK),
    "`default`; all labels of 30% of the days are lost": whole_days_are_lost,
    "`default`; a sound feed, and false alarms really double": precision_really_falls,
    "`default`; a sound feed, and a breach is really fixed": fix_under_default(False),
    "The same for a model that blocks": fix_under_default(True),
    "`default`; 23% of labels come after maturity": late_labels,
    "`default`; 23% of labels come after retention, and no others are late": labels_after_retention,
    "`default`; 43% of the misses' labels come after maturity": slow_misses,
    "`default`; a dead feed, and one orphan label dated 23 hours ahead": stray_label,
    "`default`; healthy chargebacks that take 5 to 90 days": chargebacks_ramp_up,
    "`final`; a breach among pending cases": before_maturity,
}
