"""False alarms and delays of findings."""

import numpy as np

from benchmarks.study import peers
from benchmarks.study.tables import days, share, table
from benchmarks.study.world import (
    FNR,
    REGIONS,
    SHARES,
    START,
    STRUCK,
    VOLUME,
    arrivals,
    claims_monitor,
    hidden,
    known_on,
    ledger_of,
    matured,
    observed,
    outcomes,
    traffic,
)
from cohortwatch.detection.incidents import incidents_of
from cohortwatch.detection.tracks import tracks_of
from cohortwatch.detection.watches import watches_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import DAY
from cohortwatch.report.build import Reporter

YEAR = 365
BUDGET = {"budgets": [{"metric": FNR, "max": 0.1}]}
CHANGE = {"changes": [{"metric": FNR}]}
EVERY_RULE = {**BUDGET, **CHANGE, "gaps": [{"metric": FNR, "across": "region", "max": 0}]}


def episodes(monitor, ledger, as_of, kinds=None):
    """Every episode of the run. The product finds them by replaying the days, so one call covers them all."""
    snapshot = Snapshot(monitor, ledger, as_of, labels_complete=True)
    return [
        incident
        for watch in watches_of(monitor)
        if kinds is None or watch.kind in kinds
        for track in tracks_of(snapshot)
        for incident in incidents_of(snapshot, watch, track)
    ]


def incidents(monitor, counts, kinds=None, pending=0):
    """The same for one version, which goes on after these periods."""
    going_on = counts if pending else np.concatenate([counts, counts[-1:]])
    ledger = ledger_of({"v1": going_on}, bucket=monitor.bucket_us)
    return episodes(monitor, ledger, matured(len(counts) - pending, monitor), kinds)


def in_a_year(monitor, counts, pending=0):
    """A report looks back a year in whole months, so the first weeks need a look of their own."""
    return incidents(monitor, counts[:90]) + incidents(monitor, counts, pending=pending)


def day_of(incident, end):
    """Decision days from the start of the run to the end of a window."""
    return np.inf if end is None else (incident.timeline.ends[end - 1] - START) // DAY


def steady(rng):
    return observed(outcomes(rng, traffic(rng, YEAR)))


def shifting_mix(rng):
    progress = np.linspace(0, 1, YEAR)[:, None]
    shares = (1 - progress) * SHARES + progress * SHARES[::-1]
    return observed(outcomes(rng, traffic(rng, YEAR, shares=shares)))


def misses_first(rng):
    truth = outcomes(rng, traffic(rng, YEAR + 30))
    return truth, arrivals(rng, truth, [[10, 2], [10, 10]])


def hits_hidden(rng):
    return hidden(rng, outcomes(rng, traffic(rng, YEAR)), [[0, 0], [0, 0.4]])


def wobbling(volume, regions=8):
    """With one for `regions`, they all wobble together."""

    def run(rng):
        miss = np.clip(rng.normal(0.1, 0.03, (180, regions)), 0, 1)
        return observed(outcomes(rng, traffic(rng, 180, volume), miss))

    return run


def false_alarms(rng, runs):
    strict, budget, change = (claims_monitor(**rules) for rules in (EVERY_RULE, BUDGET, CHANGE))

    def as_labels_come(rng):
        return known_on(YEAR + 30, *misses_first(rng))

    rows = []
    for name, monitor, run in [
        ("Steady, budget only", budget, steady),
        ("Steady, all rules", strict, steady),
        ("Traffic mix reverses, all rules", strict, shifting_mix),
        ("Misses labelled in 2 days and hits in 10, all rules", strict, as_labels_come),
        ("40% of hits lose their label, all rules", strict, hits_hidden),
        ("Each region wobbles by 3 points, 180 days, `changes`", change, wobbling(VOLUME)),
        ("The same at 100 times the volume", change, wobbling(100 * VOLUME)),
        ("All regions wobble together, 180 days, `changes`", change, wobbling(VOLUME, 1)),
        ("The same at 100 times the volume", change, wobbling(100 * VOLUME, 1)),
    ]:
        found = [in_a_year(monitor, run(rng), pending=30 * (run is as_labels_come)) for _ in range(runs)]
        confirmed = [any(incident.confirmed for incident in each) for each in found]
        rows.append([name, share(map(bool, found)), share(confirmed)])
    return table(["Healthy model", "Runs with any finding", "With a confirmed one"], rows)


def daily_reports(rng, runs):
    """The shortcut of `incidents`, against a real evaluation on every day with the labels known by then."""
    monitor, final = claims_monitor(**EVERY_RULE), claims_monitor({"final": True}, **EVERY_RULE)
    agree, alarmed = [], []
    for _ in range(max(runs // 100, 1)):
        truth = outcomes(rng, traffic(rng, 150), _struck(150, (60, 90)))
        arrived = arrivals(rng, truth, [[10, 2], [10, 10]])
        replayed = incidents(monitor, observed(truth[:120]), ("budget", "change"))
        reporter = Reporter(monitor)
        for day in range(31, 151):
            findings = reporter.decisions(
                ledger_of({"v1": known_on(day, truth, arrived)}), START + day * DAY
            )[1]
            expected = {
                (i.watch.kind, str(monitor.cohort_slots.names[i.slot]))
                for i in replayed
                if day_of(i, i.episode.opened) <= day - 30 < day_of(i, i.episode.closed)
            }
            agree.append({(f.kind, str(f.cohort)) for f in findings if f.kind != "gap"} == expected)
    for _ in range(max(runs // 25, 1)):
        truth, arrived = misses_first(rng)
        reporter = Reporter(final)
        ledgers = ((ledger_of({"v1": known_on(day, truth, arrived)}), day) for day in range(1, YEAR + 1))
        alarmed.append(any(reporter.decisions(ledger, START + day * DAY)[1] for ledger, day in ledgers))
    return table(
        ["Evaluated afresh each day", "Result"],
        [
            [
                "Days on which the budget and change findings equal the replay's, around an incident",
                share(agree),
            ],
            [
                "Healthy years with any finding: `final: true`, misses labelled sooner, all rules",
                share(alarmed),
            ],
        ],
    )


def _struck(length, *spells):
    miss = np.full((length, len(SHARES)), 0.1)
    for start, end in spells:
        miss[start:end, STRUCK] = 0.2
    return miss


def _episodes(monitor, truth, after):
    """The days on which the struck region's findings opened and closed."""
    found = [i for i in incidents(monitor, observed(truth), ("budget", "change")) if i.slot == STRUCK + 1]
    spans = [(day_of(i, i.episode.opened), day_of(i, i.episode.closed)) for i in found]
    return [span for span in spans if span[0] > after]


def delays(rng, runs):
    rules = {"Budget of 10%": claims_monitor(**BUDGET), "`changes`, no budget": claims_monitor(**CHANGE)}
    columns = {name: [] for name in [*rules, *peers.DETECTORS]}
    for onset in (120, 330):
        truths = [
            outcomes(rng, traffic(rng, onset + 60), _struck(onset + 60, (onset, None))) for _ in range(runs)
        ]
        for name, monitor in rules.items():
            opened = [min(_episodes(monitor, truth, onset), default=[np.inf])[0] for truth in truths]
            columns[name].append(days(np.array(opened) - onset))
        for name, alarms in peers.DETECTORS.items():
            raised = [alarms(rng, truth[:, STRUCK]) for truth in truths[: runs // 2]]
            columns[name].append(days([min(day[day > onset], default=np.inf) - onset for day in raised]))
    healthy = [outcomes(rng, traffic(rng, YEAR)) for _ in range(runs // 2)]
    for name, monitor in rules.items():
        columns[name].append(share(bool(in_a_year(monitor, observed(truth))) for truth in healthy))
    for name, alarms in peers.DETECTORS.items():
        cohorts = ([truth.sum(axis=1), *truth.swapaxes(0, 1)] for truth in healthy)
        columns[name].append(share(any(len(alarms(rng, cohort)) for cohort in each) for each in cohorts))
    header = ["Rule", "Delay from day 120", "From day 330", "Healthy years with an alarm"]
    return table(header, [[name, *cells] for name, cells in columns.items()])


def recoveries(rng, runs):
    rows = []
    for name, rules in (("Budget of 10%", BUDGET), ("`changes`, no budget", CHANGE)):
        monitor = claims_monitor(**rules)
        first, resolved, second, flapped = [], [], [], []
        for _ in range(runs):
            truth = outcomes(rng, traffic(rng, YEAR), _struck(YEAR, (120, 170), (240, YEAR)))
            spans = _episodes(monitor, truth, 120)
            early, late = [s for s in spans if s[0] <= 240], [s for s in spans if s[0] > 240]
            first.append(early[0][0] - 120 if early else np.inf)
            resolved += [early[-1][1] - 170] if early else []
            second.append(late[0][0] - 240 if late else np.inf)
            flapped.append(
                len(early) > 1 or any(s[1] <= 170 for s in early) or any(s[1] <= YEAR for s in late)
            )
        rows.append([name, days(first), days(resolved), days(second), share(flapped)])
    header = [
        "Rule",
        "First found after",
        "Resolved after the fix",
        "Second found after",
        "Runs that flapped",
    ]
    return table(header, rows)


def before_maturity(rng, runs):
    rows = []
    for final in (True, False):
        monitor = claims_monitor({"final": final}, budgets=[{"metric": FNR, "max": 0.12}])
        found = []
        for _ in range(runs // 5):
            truth = outcomes(rng, traffic(rng, 40), 0.3)
            arrived, reporter = arrivals(rng, truth, [[5, 5], [1, 1]]), Reporter(monitor)

            def confirmed(day, truth=truth, arrived=arrived, reporter=reporter):
                findings = reporter.decisions(
                    ledger_of({"v1": known_on(day, truth, arrived)}), START + day * DAY
                )[1]
                return any(finding.certainty == "confirmed" for finding in findings)

            found.append(next(filter(confirmed, range(1, 41)), np.inf))
        rows.append([f"`final: {str(final).lower()}`", days(found), len(found)])
    return table(["Labels", "Calendar day of the first confirmed finding", "Runs"], rows)


def gaps(rng, runs):
    """Both ways of finding a gap spend all of alpha on this one metric, from the first day."""
    rows = []
    for name, regions, shares, volume, struck in [
        ("The 10% region of eight", REGIONS, SHARES, VOLUME, STRUCK),
        ("One of two equal regions", REGIONS[:2], [0.5, 0.5], 500, 0),
    ]:
        monitor = claims_monitor(
            regions=regions, metrics=[FNR], gaps=[{"metric": FNR, "across": "region", "max": 0}]
        )
        miss = np.where(np.arange(len(regions)) == struck, 0.2, 0.1)
        by_rule, by_edges = [], []
        for _ in range(runs // 5):
            counts = observed(outcomes(rng, traffic(rng, 120, volume, shares), miss))
            found = [i for i in incidents(monitor, counts, ("gap",)) if i.slot == struck + 1]
            by_rule.append(volume * min((day_of(i, i.episode.opened) for i in found), default=np.inf))
            by_edges.append(volume * peers.first_day_edges_part(monitor, counts, struck + 1))
        rule, edges = np.median(by_rule), np.median(by_edges)
        rows.append([name, f"{rule:,.0f}", f"{edges:,.0f}", f"{edges / rule:.2f}", len(by_rule)])
    return table(
        ["Misses 20% against 10%", "Labels, `gaps` rule", "Labels, box edges", "Ratio", "Runs"], rows
    )
