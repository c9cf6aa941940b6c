"""Grafana's JSON for the few kinds of panel that the dashboards use."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

Json = dict[str, Any]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
_COLUMNS = 24


def dashboard(uid: str, title: str, description: str, variables: list[Json], rows: list[list[Json]]) -> Json:
    """The panels of a row share its width."""
    panels: list[Json] = []
    top = 0
    for row in rows:
        width, height = _COLUMNS // len(row), 4 if row[0]["type"] == "stat" else 9
        for place, panel in enumerate(row):
            position = {"x": place * width, "y": top, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": position} | panel)
        top += height
    source = {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"}
    others = {"type": "dashboards", "tags": ["cohortwatch"], "includeVars": True, "keepTime": True}
    return {
        "uid": uid,
        "title": f"cohortwatch: {title}",
        "description": description,
        "tags": ["cohortwatch"],
        "schemaVersion": 39,
        "timezone": "utc",
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "graphTooltip": 1,
        "links": [others],
        "templating": {"list": [source, *variables]},
        "panels": panels,
    }


def variable(label: str, selector: str) -> Json:
    return {
        "type": "query",
        "name": label,
        "label": label.capitalize(),
        "datasource": DATASOURCE,
        "query": f"label_values({selector}, {label})",
        "regex": "/^([^`]*)$/",  # a backtick would end the string that a query puts the value in
        "refresh": 2,
        "sort": 1,
    }


def stat(title: str, description: str, query: str, unit: str = "short", legend: str = "") -> Json:
    """Shows the value, or the legend if there is one."""
    panel = _panel(
        "stat", title, description, unit, [{"expr": query, "legendFormat": legend, "instant": True}]
    )
    panel["options"] = {"colorMode": "none", "graphMode": "none", "textMode": "name" if legend else "value"}
    return panel


def lines(title: str, description: str, queries: Mapping[str, str], unit: str = "short") -> Json:
    """`queries` is keyed by legend."""
    targets = [{"expr": query, "legendFormat": legend} for legend, query in queries.items()]
    return _panel("timeseries", title, description, unit, targets)


def bands(title: str, description: str, queries: Mapping[str, str], limit: str) -> Json:
    """An estimate inside its interval and its worst-case interval, keyed as in the report, and a limit."""
    panel = lines(title, description, {**queries, "limit": limit}, "none")
    overrides = [_override("estimate", {"color": _colour("blue"), "custom.lineWidth": 2})]
    for prefix, colour, opacity in ("worst_", "orange", 10), ("", "blue", 25):
        edge = {"color": _colour(colour), "custom.lineWidth": 0}
        fill = {"custom.fillBelowTo": f"{prefix}lower", "custom.fillOpacity": opacity}
        overrides += [_override(f"{prefix}upper", edge | fill), _override(f"{prefix}lower", edge)]
    dashed = {"color": _colour("red"), "custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}
    panel["fieldConfig"]["overrides"] = [*overrides, _override("limit", dashed)]
    return panel


def table(
    title: str,
    description: str,
    keys: Sequence[str],
    columns: Mapping[str, str],
    units: Mapping[str, str] = {},
    hidden: Sequence[str] = (),
) -> Json:
    """A row for each value of the labels in `keys`, and a column for each query."""
    targets = [{"expr": query, "instant": True, "format": "table"} for query in columns.values()]
    panel = _panel("table", title, description, "none", targets)
    titles = {f"Value #{letter}": name for letter, name in zip(ascii_uppercase, columns, strict=False)}
    layout = {
        "excludeByName": dict.fromkeys(["Time", *hidden], True),
        "indexByName": {name: place for place, name in enumerate([*keys, *titles])},
        "renameByName": titles,
    }
    panel["transformations"] = [{"id": "merge", "options": {}}, {"id": "organize", "options": layout}]
    panel["fieldConfig"]["overrides"] = [_override(name, {"unit": unit}) for name, unit in units.items()]
    if "monitor" in keys:
        link = {"title": "Cohorts", "url": "/d/cohortwatch-cohorts?var-monitor=${__value.raw}"}
        panel["fieldConfig"]["overrides"].append(_override("monitor", {"links": [link]}))
    return panel


def _panel(kind: str, title: str, description: str, unit: str, targets: list[Json]) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": DATASOURCE,
        "targets": [{"refId": ascii_uppercase[place]} | target for place, target in enumerate(targets)],
        "fieldConfig": {"defaults": {"unit": unit, "noValue": "undefined"}, "overrides": []},
    }


def _override(name: str, properties: Json) -> Json:
    return {
        "matcher": {"id": "byName", "options": name},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }


def _colour(name: str) -> Json:
    return {"mode": "fixed", "fixedColor": name}
