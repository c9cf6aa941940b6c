"""Findings under rings, weekly versions and seasons."""

import numpy as np

from benchmarks.study.findings import day_of, episodes
from benchmarks.study.traffic import YEAR, in_rings, in_turn, spread_over, weekend
from benchmarks.study.world import FNR, SHARES, START, STRUCK, ledger_of, observed, outcomes, traffic
from cohortwatch.instants import DAY, HOUR, from_datetime
from cohortwatch.report.build import Reporter

CHANGES = {"changes": [{"metric": FNR}]}
ALWAYS_ON = ("stopped", "vanished")


def budget(setting, factor=1.2):
    return {"budgets": [{"metric": FNR, "max": factor * setting.miss}]}


def found_in(setting, rules, counts, versions=None, kinds=("budget", "gap", "change")):
    """The episodes of a model that goes on after the last of these days."""
    ledger = ledger_of(versions or {"v1": observed(counts)})
    return episodes(setting.monitor(**rules), ledger, setting.matured(len(counts) - 1), kinds)


def quiet_year(setting, rules, truth):
    """A report looks back a year in whole months, so the first weeks need a look of their own."""
    return not any(found_in(setting, rules, truth[:days], kinds=None) for days in (90, YEAR))


def delay(found, onset, slot=None):
    opened = (day_of(each, each.episode.opened) for each in found if slot in (None, each.slot))
    return min((day - onset for day in opened if day > onset), default=np.inf)


def rare_rings(rng, setting):
    """No finding in a year"""
    return quiet_year(setting, budget(setting), in_rings(rng, setting, YEAR, 10, share=0.02))


def rules_for(setting, rule):
    return {
        "budget": budget(setting),
        "limit": budget(setting, 1.0),
        "gaps": {"gaps": [{"metric": FNR, "across": "region", "max": 0}]},
        "changes": CHANGES,
    }[rule]


def all_in_rings(size, rule, lasting=1):
    def case(rng, setting):
        """No finding in a year"""
        truth = spread_over(rng, in_rings(rng, setting, YEAR, size), lasting)
        return quiet_year(setting, rules_for(setting, rule), truth)

    return case


def week_long_rings(size, rule):
    def case(rng, setting):
        """No finding from the fifth week to the end of the year"""
        truth = spread_over(rng, in_rings(rng, setting, YEAR, size), 7)
        found = [
            each for days in (90, YEAR) for each in found_in(setting, rules_for(setting, rule), truth[:days])
        ]
        return all(day_of(each, each.episode.opened) <= 28 for each in found)

    return case


def first_weeks_of_long_rings(size):
    def case(rng, setting):
        """No finding in the first four weeks"""
        truth = spread_over(rng, in_rings(rng, setting, 35, size), 7)
        return not found_in(setting, budget(setting), truth[:29])

    return case


def box_under_rings(size):
    def case(rng, setting):
        """Every miss rate is covered on days 1, 2, 4, 8 and so on to 256"""
        counts, reporter = (
            observed(in_rings(rng, setting, 257, size)),
            Reporter(setting.monitor(metrics=[FNR])),
        )
        reports = (
            reporter.report(ledger_of({"v1": counts[: day + 1]}), setting.matured(day))
            for day in 2 ** np.arange(9)
        )
        rates = (row.metrics[FNR] for report in reports for row in report.cohorts)
        return all(rate.lower <= setting.miss <= rate.upper for rate in rates if rate.denominator)

    return case


def incident_in_rings(rng, setting):
    """Found; the days that takes"""
    truth = in_rings(rng, setting, 320, 2, setting.struck(320, 120))
    taken = delay(found_in(setting, budget(setting, 1.0), truth), 120, STRUCK + 1)
    return np.isfinite(taken), taken


def as_under_one_name(setting, rules, truth, onset, slot, first=0):
    weekly = in_turn(observed(truth), first=first)
    one, many = (delay(found_in(setting, rules, truth, versions), onset, slot) for versions in (None, weekly))
    return np.isfinite(many) and many <= 1.25 * one, many


def drift_over_versions(rng, setting):
    """Found within 1.25 times the delay under one name; days"""
    truth = setting.truth(rng, YEAR, miss=np.linspace(1, 4, YEAR)[:, None] * setting.miss)
    return as_under_one_name(setting, CHANGES, truth, 0, None)


def bad_successor(rng, setting):
    """The same"""
    truth = setting.truth(rng, 120, miss=setting.struck(120, 63, factor=4.5, region=slice(None)))
    return as_under_one_name(setting, CHANGES, truth, 63, None)


def small_region_over_versions(rng, setting):
    """The same"""
    truth = setting.truth(rng, 300, miss=setting.struck(300, 0, factor=2.5, region=6))
    return as_under_one_name(setting, budget(setting), truth, 0, 7)


def lasting_breach(rng, setting):
    """One finding, under one id, in ten weeks"""
    counts = observed(setting.truth(rng, 71, miss=setting.struck(71, 0, factor=4)))
    reporter, seen = Reporter(setting.monitor(**budget(setting))), []
    for day in range(3, 71, 3):
        findings = reporter.decisions(ledger_of(in_turn(counts[: day + 1])), setting.matured(day))[1]
        seen.append(tuple(finding.id for finding in findings if finding.cohort == {"region": f"r{STRUCK}"}))
    return bool(seen[-1]) and seen == sorted(seen) and len(set(seen) - {()}) == 1


def release_stops_flagging(region, flag_rate, stray_flag=False):
    def case(rng, setting):
        """Found within 2 days, and still open after 30"""
        truth = setting.truth(rng, 65)
        cases = truth[35:, region].sum(axis=(-1, -2))
        truth[35:, region] = outcomes(rng, cases, 1 - flag_rate, setting.positive, flag_rate)
        truth[40, 0, 1, 0] += stray_flag
        counts, slot = observed(truth, 0 * truth), 0 if region == slice(None) else region + 1
        versions = {"v1": counts[:35], "v2": counts * (np.arange(65) >= 35)[:, None, None, None]}
        found = episodes(setting.monitor(), ledger_of(versions), START + 65 * DAY, ALWAYS_ON)
        return delay(found, 35, slot) <= 2 and [i.episode.closed for i in found if i.slot == slot] == [None]

    return case


def region_vanishes(rng, setting):
    """Found within 3 days, for a region of 5% or more"""
    truth, region = setting.truth(rng, 63), rng.integers(6)
    truth[60:, region] = 0
    ledger = ledger_of({"v1": observed(truth, 0 * truth)})
    findings = Reporter(setting.monitor()).decisions(ledger, START + 63 * DAY)[1]
    return [(f.metric, f.cohort) for f in findings] == [("share_of_cases", {"region": f"r{region}"})]


def quiet_times(rng, setting):
    """No finding, and no decision overdue until the feed has stopped for 4 days"""
    hours = np.arange(40 * 24)[:, None]
    # Each region works ten hours a day in its own zone, and two of them never at weekends.
    busy = ((hours + np.arange(8)) % 24 < 10) * np.where(weekend(40, 24), np.arange(8) % 4 > 0, 1)
    truth = outcomes(rng, rng.poisson(setting.volume / 10 * SHARES * busy), setting.miss, setting.positive)
    monitor, end = setting.monitor(bucket="1h"), rng.integers(30 * 24, 40 * 24)
    counts, reporter = observed(truth, 0 * truth)[:end], Reporter(monitor)
    versions = in_turn(counts, 7 * 24)
    if episodes(monitor, ledger_of(versions, bucket=HOUR), START + 60 * DAY, ALWAYS_ON):
        return False
    for hour in rng.integers(24, end, 3):
        due = reporter.report(ledger_of({"v1": counts[:hour]}, bucket=HOUR), START + hour * HOUR).decision_due
        if not START + hour * HOUR < from_datetime(due) <= START + hour * HOUR + 4 * DAY:
            return False
    return True


def office_hours(rng, setting):
    """No finding"""
    hours = np.arange(40 * 24)[:, None]
    working = (hours % 24 >= 9) & (hours % 24 < 17) & ~weekend(40, 24)
    cases = rng.poisson(setting.volume / 10 * SHARES * np.where(np.arange(8) == 0, working, 1))
    truth, monitor = outcomes(rng, cases), setting._replace(maturity=7).monitor(bucket="1h")
    ledger = ledger_of({"v1": observed(truth, 0 * truth)}, bucket=HOUR)
    return not episodes(monitor, ledger, START + 40 * DAY, ALWAYS_ON)


def _opens_once(found):
    overall = [each for each in found if each.slot == 0]
    return len(overall) == 1 and len({each.slot for each in found}) == len(found)


def bad_weekdays(rng, setting):
    """Opens once overall in a year, and at most once in each region"""
    truth = setting.truth(rng, YEAR, miss=np.where(weekend(YEAR), 0.6, 1.7) * setting.miss)
    return _opens_once(found_in(setting, budget(setting), truth))


def bad_weekends(rng, setting):
    """The same"""
    truth = setting.truth(rng, YEAR, miss=np.where(weekend(YEAR), 3.5, 0.6) * setting.miss)
    return _opens_once(found_in(setting, budget(setting), truth))


def bad_days_and_good_nights(rng, setting):
    """The same, over 16 days in hourly buckets at 10 times the volume"""
    hours = np.arange(16 * 24)[:, None]
    miss = np.where(hours % 24 < 16, 1.7, 0.6) * setting.miss
    truth = outcomes(rng, traffic(rng, len(hours), setting.volume * 10 // 24), miss, setting.positive)
    monitor = setting.monitor(bucket="1h", **budget(setting))
    ledger = ledger_of({"v1": observed(truth)}, bucket=HOUR)
    return _opens_once(episodes(monitor, ledger, setting.matured(16) - HOUR, ("budget",)))


def _never_stopped(setting, truth):
    ledger = ledger_of({"v1": observed(truth, 0 * truth)})
    return not episodes(setting.monitor(), ledger, START + len(truth) * DAY, ALWAYS_ON)


def attacks_make_the_flags(rng, setting):
    """No finding in a year"""
    attacked = np.convolve(rng.random(YEAR) < 0.03, np.ones(3))[:YEAR, None] > 0
    positive = np.where(attacked, 2.0, 0.06) * setting.positive
    return _never_stopped(setting, setting.truth(rng, YEAR, positive=positive, false_alarm=0.002))


def few_positives_at_weekends(rng, setting):
    """The same"""
    positive = np.where(weekend(YEAR), 1 / 7, 1.0) * setting.positive
    return _never_stopped(setting, setting.truth(rng, YEAR, positive=positive, false_alarm=0.0))


def flag_rate_falls_from_all(rng, setting):
    """The same"""
    flagged = np.where(np.arange(YEAR)[:, None] < 10, 1.0, 0.25)
    return _never_stopped(setting, setting.truth(rng, YEAR, miss=1 - flagged, false_alarm=flagged))


def doubling_after_a_bad_day(rng, setting):
    """Found; days"""
    miss = setting.struck(200, 120, region=slice(None))
    miss[60] = 1.0
    taken = delay(found_in(setting, CHANGES, setting.truth(rng, 200, miss=miss)), 120)
    return np.isfinite(taken), taken


def one_day_of_misses(rng, setting):
    """Found on that day"""
    miss = setting.struck(122, 120, 121, 1 / setting.miss, slice(None))
    return delay(found_in(setting, budget(setting), setting.truth(rng, 122, miss=miss)), 120, 0) == 1


def every_third_day(rng, setting):
    """Found; days"""
    miss = np.where(np.arange(60)[:, None] % 3 == 0, min(6 * setting.miss, 1.0), setting.miss)
    taken = delay(found_in(setting, budget(setting), setting.truth(rng, 60, miss=miss)), 0, 0)
    return np.isfinite(taken), taken


CASES = {
    "2% of positives in rings of 10; budget": rare_rings,
    **{
        f"Rings of mean {size}; {name}": all_in_rings(size, rule)
        for size in (2, 3, 8)
        for rule, name in (
            ("budget", "budget"),
            ("limit", "budget, with the model on its limit"),
            ("gaps", "`gaps` of 0"),
            ("changes", "`changes`"),
        )
    },
    "Rings of mean 3 that last 3 days; budget": all_in_rings(3, "budget", lasting=3),
    "Rings of mean 8 that last 3 days; budget": all_in_rings(8, "budget", lasting=3),
    "Rings of mean 8 that last 3 days; `gaps` of 0": all_in_rings(8, "gaps", lasting=3),
    "Rings of mean 3 that last a week; budget": week_long_rings(3, "budget"),
    "Rings of mean 8 that last a week; budget": week_long_rings(8, "budget"),
    "Rings of mean 8 that last a week; `changes`": week_long_rings(8, "changes"),
    "Rings of mean 8 that last a week; `gaps` of 0": week_long_rings(8, "gaps"),
    **{f"Rings of mean {size}; the box": box_under_rings(size) for size in (2, 3, 8)},
    "Rings of mean 2; the 10% region's misses double": incident_in_rings,
    "A version a week; misses drift fourfold in a year; `changes`": drift_over_versions,
    "A version a week; from one of them on, 4.5 times the misses; `changes`": bad_successor,
    "A version a week; the 2% region has 2.5 times the misses; budget": small_region_over_versions,
    "A version a week; one lasting breach": lasting_breach,
    "A release flags 0.1%": release_stops_flagging(slice(None), 0.001),
    "A release flags nothing in the 10% region": release_stops_flagging(STRUCK, 0.0),
    "A release flags nothing but one case": release_stops_flagging(slice(None), 0.0, stray_flag=True),
    "One region's predictions stop": region_vanishes,
    "Quiet nights and weekends, versions that retire, an export that ends": quiet_times,
    "One region keeps office hours; hourly buckets": office_hours,
    "Over budget on weekdays, under it at weekends": bad_weekdays,
    "Over budget only at weekends": bad_weekends,
    "Over budget by day, under it at night": bad_days_and_good_nights,
    "Attacks make most of the flags": attacks_make_the_flags,
    "Weekends have a seventh of the positives": few_positives_at_weekends,
    "The flag rate goes from 100% to 25%": flag_rate_falls_from_all,
    "One past day of 100% misses, later a doubling everywhere; `changes`": doubling_after_a_bad_day,
    "One day of 100% misses; budget": one_day_of_misses,
    "Six times the misses on every third day; budget": every_third_day,
}

# Where no rule can be right in 95% of runs. The study gives these beside the rest.
LIMITS = {
    f"Rings of mean {size} that last a week; the first weeks": first_weeks_of_long_rings(size)
    for size in (3, 8)
}
