"""The four Grafana dashboards. Queries take `max` over workers: two may export a monitor while it moves."""

from functools import partial

from cohortwatch_streams.serve import names
from deploy.generate.panels import Json, bands, dashboard, lines, stat, table, variable

_BAND = ("estimate", "lower", "upper", "worst_lower", "worst_upper")
_INTERVALS = "Blue is the interval among labelled cases; orange holds whatever the missing labels are."


def dashboards() -> list[Json]:
    return [_monitors(), _cohorts(), _comparison(), _pipeline()]


def _monitors() -> Json:
    def per_monitor(gauge: names.Gauge, **fixed: str) -> str:
        return _max(gauge, by="monitor", **fixed)

    def total(certainty: str) -> str:
        return f"sum({per_monitor(names.FINDINGS, certainty=certainty)})"

    overview = {
        "workers": f"count by (monitor) ({names.MONITOR})",
        "confirmed": per_monitor(names.FINDINGS, certainty="confirmed"),
        "suspected": per_monitor(names.FINDINGS, certainty="suspected"),
        "blind spots": per_monitor(names.BLIND_SPOTS),
        "behind by": per_monitor(names.AS_OF_AGE),
        "frame ends": f"1000 * {per_monitor(names.FRAME_END)}",
    }
    units = {"behind by": "s", "frame ends": "dateTimeAsIso"}
    history = {"{{monitor}}, {{certainty}}": _max(names.FINDINGS, by="monitor, certainty")}
    rows = [
        [
            stat("Monitors", "Monitors that a worker runs.", f"count({per_monitor(names.MONITOR)})"),
            stat("Confirmed findings", "These page their owner.", total("confirmed")),
            stat("Suspected findings", "Missing or pending labels could overturn these.", total("suspected")),
        ],
        [table("Monitors", "Undefined means that no worker has a report.", ["monitor"], overview, units)],
        [_findings()],
        [lines("Findings over time", "How many findings held.", history)],
    ]
    return dashboard("cohortwatch-monitors", "all monitors", "What needs attention.", [], rows)


def _cohorts() -> Json:
    def of_metric(gauges: dict[str, names.Gauge], field: str, by: str = "") -> str:
        return _max(gauges[field], "monitor", "version", "metric", "grouping" if by else "cohort", by=by)

    rate, forecast = partial(of_metric, names.RATE), partial(of_metric, names.FORECAST)

    def cases(state: str) -> str:
        return _max(names.CASES, "monitor", "version", "grouping", by="cohort", state=state)

    choices = ["monitor", "version", "metric", "grouping", "cohort"]
    variables = [
        variable(label, _select(names.RATE["denominator"], *choices[:place]))
        for place, label in enumerate(choices)
    ]
    columns = {field.replace("_", " "): rate(field, "cohort") for field in names.RATE}
    columns |= {state: cases(state) for state in ("pending", "missing")}
    budget = (
        f'{{__name__=~"{names.BUDGET_MIN}|{names.BUDGET_MAX}", {_chosen("monitor")}, {_chosen("metric")}}}'
    )
    states = {"{{state}}": _max(names.CASES, "monitor", "version", "cohort", by="state")}
    rows = [
        [
            _moment("Frame starts", "The first decisions that the rates cover.", names.FRAME_START),
            _moment("Frame ends", "Later decisions are pending: their labels may yet come.", names.FRAME_END),
            stat("Blind spots", "The status page lists them.", _max(names.BLIND_SPOTS, "monitor")),
            stat("Versions not shown", "They are in the report.", _max(names.OMITTED_VERSIONS, "monitor")),
        ],
        [table("$metric by $grouping", "Over the whole frame, with the counts.", ["cohort"], columns)],
        [
            bands(
                "$metric in $cohort",
                f"Over the whole frame as it stood at each time. {_INTERVALS} Red is the budget.",
                {field: rate(field) for field in _BAND},
                f"max by (__name__) ({budget})",
            ),
            lines("Cases in $cohort", "Only mature cases are in the rate.", states),
        ],
        [
            table(
                "Forecast of $metric by $grouping",
                "For pending cases, from their scores. The last three columns are its record.",
                ["cohort"],
                {field: forecast(field, "cohort") for field in names.FORECAST},
            ),
            lines(
                "Forecast of $metric in $cohort",
                "For the cases that were pending at each time. It is not a measurement.",
                {field: forecast(field) for field in ("estimate", "lower", "upper")},
                "none",
            ),
        ],
        [_findings("monitor")],
    ]
    return dashboard("cohortwatch-cohorts", "cohorts", "One monitor's rates and counts.", variables, rows)


def _comparison() -> Json:
    chosen = ("monitor", "comparison")
    variables = [
        variable("monitor", _select(names.VERDICT)),
        variable("comparison", _select(names.VERDICT, "monitor")),
        variable("cohort", _select(names.GAIN["denominator"], *chosen)),
    ]
    columns = {field.replace("_", " "): _max(g, *chosen, by="cohort") for field, g in names.GAIN.items()}
    columns["blocks"] = _max(names.GAIN_BLOCKS, *chosen, by="cohort")
    versions = _max(names.TOLERANCE, *chosen, by="incumbent, challenger, metric")
    verdicts = _max(names.VERDICT, *chosen, by="verdict")
    blocking = f"sum({columns['blocks']})"
    rows = [
        [
            stat(
                "Comparison",
                "Comparisons are numbered in the order of the monitor file.",
                versions,
                legend="{{challenger}} against {{incumbent}}: {{metric}}",
            ),
            stat("Verdict", "The status page gives the reasons.", f"{verdicts} == 1", legend="{{verdict}}"),
            stat("Blocking cohorts", "Cohorts that stand in the way of promotion.", blocking),
        ],
        [table("Gain by cohort", "Positive is better. Verdicts use the worst case.", ["cohort"], columns)],
        [
            bands(
                "Gain in $cohort",
                f"Positive is better. {_INTERVALS} Red is the loss that is tolerated.",
                {field: _max(names.GAIN[field], *chosen, "cohort") for field in _BAND},
                f"-{_max(names.TOLERANCE, *chosen)}",
            ),
            lines("Verdict over time", "1 marks the verdict.", {"{{verdict}}": verdicts}),
        ],
    ]
    return dashboard("cohortwatch-comparison", "comparison", "Is the challenger better?", variables, rows)


def _pipeline() -> Json:
    def own(gauge: names.Gauge, by: str = "") -> str:
        return _max(gauge, "monitor", by=by)

    def tally(name: str) -> str:
        return _max(names.INTAKE, "monitor", tally=name)

    tallies = own(names.INTAKE, "tally")
    # Five minutes hold enough samples at any scrape interval that the rules allow.
    speeds = {
        name: f"max(deriv({_select(names.INTAKE, 'monitor', tally=name)}[5m]))"
        for name in ("predictions", "labels", "rejected")
    }
    lag = {"{{topic}}": f"sum by (topic) ({own(names.LAG, 'topic, partition')})"}
    joined = {"joined": f"1 - {tally('orphan_labels')} / ({tally('labels')} > 0)"}
    evaluation = {"evaluation": own(names.EVALUATION_SECONDS)}
    rows = [
        [
            stat("Workers ready", "Workers that have recovered.", f"sum({_select(names.READY, 'monitor')})"),
            stat(
                "Report age", "Time since the latest evaluation.", f"time() - {own(names.EVALUATED_AT)}", "s"
            ),
            stat(
                "Label silence",
                "Decisions have gone this long without a label.",
                own(names.LABEL_SILENCE),
                "s",
            ),
            stat(
                "Reading history",
                "While it is, all cases are pending.",
                own(names.READING_HISTORY),
                "bool_yes_no",
            ),
        ],
        [
            lines("Behind the clock", "The age of as_of.", {"as_of": own(names.AS_OF_AGE)}, "s"),
            lines("Lag", "Records not yet read.", lag),
            lines("Events a second", "As the evaluator counts them.", speeds),
        ],
        [
            lines(
                "Open cases",
                "Cases that a label can change.",
                {"shard {{shard}}": own(names.OPEN_CASES, "shard")},
            ),
            lines(
                "State", "Memory for cases.", {"shard {{shard}}": own(names.STATE_BYTES, "shard")}, "bytes"
            ),
            lines("Evaluation time", "From counts to a report.", evaluation, "s"),
        ],
        [
            lines("Intake", "What became of every event since the start.", {"{{tally}}": tallies}),
            lines("Join rate", "Labels that found their prediction, since the start.", joined, "percentunit"),
        ],
    ]
    variables = [variable("monitor", _select(names.MONITOR))]
    return dashboard("cohortwatch-pipeline", "pipeline health", "Are the numbers current?", variables, rows)


def _findings(*chosen: str) -> Json:
    keys = ["monitor", "owner", "certainty", "basis", "kind", "version", "metric", "cohort"]
    about = _max(names.FINDING, *chosen, by=", ".join([*keys, "finding"]))
    values = {field: _max(gauge, by="monitor, finding") for field, gauge in names.EVIDENCE.items()}
    for title, gauge in ("from", names.WINDOW_START), ("to", names.WINDOW_END):
        values[title] = f"1000 * {_max(gauge, by='monitor, finding')}"
    columns = {
        title: f"{about} * on (monitor, finding) group_left () ({value})" for title, value in values.items()
    }
    units = dict.fromkeys(["from", "to"], "dateTimeAsIso")
    return table(
        "Findings", "Each with the window and counts it rests on.", keys, columns, units, ["finding"]
    )


def _moment(title: str, description: str, gauge: names.Gauge) -> Json:
    return stat(title, description, f"1000 * {_max(gauge, 'monitor')}", "dateTimeAsIso")


def _max(gauge: names.Gauge, *chosen: str, by: str = "", **fixed: str) -> str:
    return f"max by ({by}) ({_select(gauge, *chosen, **fixed)})"


def _select(gauge: names.Gauge, *chosen: str, **fixed: str) -> str:
    """The series whose `chosen` labels equal the dashboard's variables of the same names."""
    matchers = [*map(_chosen, chosen), *(f'{label}="{text}"' for label, text in fixed.items())]
    return f"{gauge}{{{', '.join(matchers)}}}"


def _chosen(label: str) -> str:
    """Grafana's own escaping breaks on quotes, and differs between its versions. Backticks need none."""
    return f"{label}=`${{{label}:raw}}`"
