"""Trouble that is seen before labels mature, and how often it is seen where there is none."""

import numpy as np

from benchmarks.study.drift import peer_answers
from benchmarks.study.scored import (
    FLAGGED,
    SPREAD,
    Run,
    Traffic,
    exponential,
    fraud_monitor,
    from_day,
    log_normal,
    miss_rate,
    steady,
)
from benchmarks.study.tables import days, share, table
from benchmarks.study.traffic import YEAR, weekend
from benchmarks.study.world import FNR, REGIONS, SHARES, START, STRUCK
from cohortwatch.detection.watches import watches_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import DAY
from cohortwatch.memo import Memo
from cohortwatch.report.build import Reporter
from cohortwatch.report.early_findings import signs_of

SCORES = {"metric": "score_distribution"}
DRAFTED = {"changes": [{"metric": FNR}, SCORES]}
BUDGETED = {"budgets": [{"metric": FNR, "max": 0.25}]}
RISKS = np.array([-0.4, 0.2, 0.0, 0.6, -0.8, 0.4, 1.0, 0.0])
_LOOK_EVERY = 14  # days. With 30 of maturity, an early finding stands for at least 15


def findings_on(reporter, run, day, **options):
    return reporter.decisions(run.ledger(day, **options), START + day * DAY, labels_complete=True)[1]


def first_day(monitor, run, onset, wanted=lambda finding: True, stride=6, **options):
    """Days from the onset to the first finding in the struck region. It lasts, so looks can be sparse."""
    reporter = Reporter(monitor)

    def found(day):
        findings = findings_on(reporter, run, day, **options)
        return any(wanted(each) for each in findings if each.cohort == {"region": REGIONS[STRUCK]})

    for day in range(onset + stride, len(run.scores) + 1, stride):
        if found(day):
            return next((each for each in range(day - stride + 1, day) if found(each)), day) - onset
    return np.inf


def new_fraud(rng, onset, misses=0.35, length=120, **changes):
    """The struck region keeps its 50 frauds a day and all its scores."""
    span, usual = onset + length, miss_rate()
    missed = from_day(onset, span, STRUCK, misses / usual, 1)
    caught = from_day(onset, span, STRUCK, (1 - misses) / (1 - usual), 1)
    return Run.of(rng, Traffic(steady(span, 10_000), missed=missed, caught=caught, **changes))


def scoring_bug(rng, onset, size=0.5):
    span = onset + 21
    return Run.of(rng, Traffic(steady(span, 3_000), bug=from_day(onset, span, STRUCK, size * SPREAD, 0)), 30)


def retrained(rng, span, spread):
    """By day and region: what each week's version adds to the logits, everywhere and in each region."""
    weeks = rng.normal(0, spread, (span // 7 + 1, 1)) + rng.normal(0, spread, (span // 7 + 1, len(SHARES)))
    return weeks[np.arange(span) // 7]


def held_up(start, days, where=True):
    """Labels that are due in these days come at their end."""

    def feed(decided, age):
        held = where & (start < decided + age) & (decided + age < start + days)
        return np.where(held, start - decided, age)

    return feed


def in_batches(every, start=0):
    return lambda decided, age: np.where(
        decided + age > start, (decided + age - start) // every * every + start - decided, age
    )


def sooner(start, days):
    """The feed has lagged by these days, and catches up."""
    return lambda decided, age: age - days * (decided + age < start)


def quicker(start, times, only_new=False):
    """Labels that are still to come, or only those of new cases, take less time."""
    return lambda decided, age: (
        age + (times - 1) * np.clip(decided + age - start, 0, age) * ((decided > start) | (not only_new))
    )


IN_ONE_REGION = (np.arange(len(REGIONS)) == 0)[:, None, None]
OF_FLAGGED, OF_UNFLAGGED = np.array([[False], [True]]), np.array([[True], [False]])
FEEDS = {
    "One region's labels are held up for 20 days": lambda day: held_up(day, 20, IN_ONE_REGION),
    "One region's labels stop": lambda day: held_up(day, np.inf, IN_ONE_REGION),
    "Flagged cases' labels stop": lambda day: held_up(day, np.inf, OF_FLAGGED),
    "Unflagged cases' labels are held up for 20 days": lambda day: held_up(day, 20, OF_UNFLAGGED),
    "Labels begin to come in weekly batches": lambda day: in_batches(7, day),
    "Labels come in monthly batches": lambda day: in_batches(30, day % 30),
    "The feed loses a lag of 3 days": lambda day: sooner(day, 3),
    "Labels come twice as fast": lambda day: quicker(day, 2),
    "Those of new cases do": lambda day: quicker(day, 2, only_new=True),
}


def healthy(rng, ring=1.0, shifting=True, span=YEAR + 60, **changes):
    """Weekends have fewer and riskier cases, and each region's share of traffic drifts and once jumps."""
    drift = rng.normal(0, 0.03, (span, len(SHARES))).cumsum(axis=0)
    drift += rng.normal(0, 0.7, len(SHARES)) * (np.arange(span) >= rng.integers(span))[:, None]
    shares = SHARES * np.exp(drift * shifting)
    cases = 2_000 * shares / shares.sum(axis=1, keepdims=True) * np.where(weekend(span), 0.6, 1.0)
    return Run.of(rng, Traffic(cases, RISKS + 0.4 * weekend(span), ring=ring, **changes), 30)


def early_bases(run, days=None, **options):
    """Those of the early findings on some days, with a budget at the worst region's own miss rate."""
    budgets = [{"metric": FNR, "max": float(miss_rate(RISKS.min()))}]
    rates = [{"metric": name} for name in ("precision", "false_omission_rate")]
    monitor = fraud_monitor(30, budgets=budgets, changes=[*DRAFTED["changes"], *rates])
    watches, memo, bases = watches_of(monitor), Memo(), set()
    for day in days or range(len(run.scores), 10, -_LOOK_EVERY):
        with memo.evaluation():
            snapshot = Snapshot(monitor, run.ledger(day, **options), START + day * DAY, labels_complete=True)
            bases |= {
                sign.worded(monitor).basis
                for sign in signs_of(snapshot, {watch: [] for watch in watches}).shown
            }
    return bases


def early_outcomes(rng, runs):
    def delays(
        rules, onset=180, misses=0.35, number=runs // 50, ring=1.0, law=exponential, labels=None, **options
    ):
        monitor = fraud_monitor(labels=labels, **rules)
        each = [
            first_day(monitor, new_fraud(rng, onset, misses, ring=ring, delays=law), onset, **options)
            for _ in range(number)
        ]
        return days(each), number

    rows = [
        ["`init`'s rules", *delays(DRAFTED, number=runs // 20)],
        [
            "The same, until the finding is confirmed",
            *delays(DRAFTED, wanted=lambda f: f.certainty == "confirmed", number=runs // 100),
        ],
        ["A budget of 25% alone", *delays(BUDGETED)],
        ["Delays are log-normal, so that few labels come early", *delays(DRAFTED, law=log_normal)],
        ["Misses go to 50%", *delays(DRAFTED, misses=0.5)],
        ["Only 45 days of past, none of them mature", *delays(DRAFTED, onset=45)],
        [
            "No `default`: negatives are labelled at maturity",
            *delays(DRAFTED, labels={}, negatives_labelled=True),
        ],
        ["A new version each week", *delays(DRAFTED, release_every=7)],
        ["Frauds come in rings of mean 2", *delays(DRAFTED, ring=2)],
    ]
    return table(["Misses go from 20% to 35%", "Days to the first finding", "Runs"], rows)


def score_shifts(rng, runs):
    monitor, number = fraud_monitor(30, **DRAFTED), runs // 20

    def delays(onset, size, **options):
        def first():
            # The bug may come on any day of a version's week.
            day = onset + (int(rng.integers(7)) if options else 0)
            return first_day(
                monitor, scoring_bug(rng, day, size), day, lambda f: f.basis == "predictions", 3, **options
            )

        return days([first() for _ in range(number)])

    rows = [[f"{size:+g}", *(delays(onset, size) for onset in (14, 30, 90))] for size in (0.5, -0.5, 0.3)]
    rows += [
        ["+0.5, with a release each week", *(delays(onset, 0.5, release_every=7) for onset in (14, 30, 90))]
    ]
    return table([f"Shift, in standard deviations; {number} runs", "After 14 days of past", "30", "90"], rows)


def borrowed_forecasts(rng, runs):
    """Of the miss rate and the precision of the last of 20 weekly versions, before any of its labels."""
    monitor, span = fraud_monitor(30, metrics=[FNR, "precision"]), 140

    def checks(spread, last):
        bug, skill = (retrained(rng, span, each) for each in (spread, spread / 2))
        bug[-7:] += last
        run = Run.of(rng, Traffic(steady(span, 10_000), RISKS + 0.4 * weekend(span), bug, np.exp(skill)), 30)
        ledger = run.ledger(span, release_every=7, rescaled=0)
        report = Reporter(monitor).report(ledger, START + span * DAY, labels_complete=True)
        week = run.scores[-7:].sum(axis=0)
        rows = [row for row in report.cohorts if row.version == "v20"]
        for row, cases in zip(rows, [week.sum(axis=0), *week], strict=False):
            truths = (
                cases[~FLAGGED, 1].sum() / max(cases[:, 1].sum(), 1),
                cases[FLAGGED, 1].sum() / cases[FLAGGED].sum(),
            )
            yield from zip((rate.forecast for rate in row.metrics.values()), truths, strict=True)

    def row(name, spread, last=0.0):
        pairs = [pair for _ in range(runs // 20) for pair in checks(spread, last)]
        made = [(forecast, truth) for forecast, truth in pairs if forecast]
        held = share(f.lower <= truth <= f.upper for f, truth in made) if made else ""
        width = f"±{np.median([f.upper - f.lower for f, _ in made]) / 2:.3f}" if made else ""
        return [name, f"{len(made) / len(pairs):.0%}", held, width]

    rows = [
        row("Versions are alike", 0.0),
        row("Each moves its logits by about 0.2, and each region's too", 0.2),
        row("Only the last moves them, by 0.4", 0.0, 0.4),
        row("The same, by 1", 0.0, 1.0),
    ]
    return table(
        [f"Weekly releases; {runs // 20} runs", "With a forecast", "Interval held", "Its median width"], rows
    )


def early_false_alarms(rng, runs):
    """The peers get the first of the same years: everyone by week, with 8 weeks as their reference."""
    plain, varied, fed, spelled = rng.spawn(4)

    def row(name, found):
        bases = ("early_labels", "forecast", "predictions")
        return [name, share(map(bool, found)), *(sum(basis in each for each in found) for basis in bases)]

    def disturbed(feed):
        start = int(fed.integers(120, 150))
        return early_bases(healthy(fed, span=start + 60, feed=feed(start)), range(start + 2, start + 60, 3))

    def weekly():
        run = healthy(varied, bug=retrained(varied, YEAR + 60, 0.2))
        return early_bases(run, release_every=7, rescaled=0)

    years, few = [healthy(plain) for _ in range(runs // 10)], range(runs // 30)
    rows = [
        row("Weekends and a shifting mix", [early_bases(year) for year in years]),
        row("And frauds in rings of mean 3", [early_bases(healthy(varied, ring=3)) for _ in few]),
        row(
            "And a release on another scale every 60 days",
            [early_bases(healthy(varied), release_every=60) for _ in few],
        ),
        row(
            "And a release on another scale every week",
            [early_bases(healthy(varied), release_every=7) for _ in few],
        ),
        row("And a weekly release that moves each region's logits by about 0.2", [weekly() for _ in few]),
    ]
    feeds = [row(name, [disturbed(feed) for _ in few]) for name, feed in FEEDS.items()]
    columns = ["With any early finding", "Early outcomes", "Forecasts", "Score shifts"]
    answers = [peer_answers("alerts", year.rows(spelled)) for year in years[: len(few)]]
    peers = [
        [
            name,
            share(any(each[name]) for each in answers),
            f"{np.mean([sum(each[name]) for each in answers]):.1f}",
        ]
        for name in answers[0]
    ]
    return "\n\n".join(
        [
            table(["Healthy years", *columns], rows),
            table(["The 60 days from a change in the label feed", *columns], feeds),
            table(["Default alert", "Healthy years with one", "Weeks with one, of 52"], peers),
        ]
    )


def new_fraud_and_cbpe(rng, runs):
    onset, answers = 182, []
    for _ in range(runs // 30):
        cases = new_fraud(rng, onset, length=91).rows(rng)
        struck = cases["region"] == STRUCK
        answers.append(peer_answers("recall", {name: column[struck] for name, column in cases.items()}))
    before, after = slice(-26, -13), slice(-13, None)
    rows = [
        [name, *(f"{np.mean([each[key][weeks] for each in answers]):.1%}" for weeks in (before, after))]
        for key, name in (
            ("true", "True miss rate"),
            ("estimated", "CBPE's estimate"),
            ("alerts", "Weeks with CBPE's alert"),
        )
    ]
    header = [f"The struck region; {len(answers)} runs", "13 weeks before", "13 weeks after"]
    return table(header, rows)
