"""Which findings are open, the events that announce each change, and a log of the latest changes.

Events are stored in an outbox together with the change, and sent afterwards. A crash in between makes the
next owner send the very same events, so none is lost and a repeat has the same id.
"""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cohortwatch import limits
from cohortwatch.alerts.events import cloud_event
from cohortwatch.report.model import Announcement, Comparison, Finding, Report
from cohortwatch.schema import records
from cohortwatch.state.journal import Entry, Journal


class Stored(Struct, kw_only=True):
    as_of: datetime | None = None
    # Findings as plain data, so that what is stored does not depend on the report's fields.
    open: dict[str, dict[str, Any]] = {}
    outbox: list[tuple[str, bytes]] = []  # the finding's id and the event
    # A finding that format 1 stored had its version in its id. It keeps that id until it resolves.
    former_ids: dict[str, str] = {}
    verdicts: dict[str, str] = {}  # by comparison
    announcements: list[dict[str, Any]] = []  # newest first


class Alerts:
    def __init__(self, writer: str, log: dict[bytes, bytes]) -> None:
        self._journal = Journal(writer, log)
        packed = b"".join(log[key] for key in self._journal.commit.parts)
        self._state: Stored = records.unpack(packed, Stored) if packed else Stored()

    @property
    def outbox(self) -> list[tuple[str, bytes]]:
        return self._state.outbox

    def observe(self, report: Report) -> Entry | None:
        """The entry to store before the outbox is sent, if anything changed."""
        # A shard's former owner can deliver old counts late; they must not reopen or resolve anything.
        if report.as_of is None or report.as_of < (self._state.as_of or report.as_of):
            return None
        self._state.as_of = report.as_of
        before = self._state.open
        former = {f.id: id_ for f in report.findings if (id_ := self._former_id(f))}
        renamed, self._state.former_ids = former != self._state.former_ids, former
        now = {former.get(finding.id, finding.id): finding for finding in report.findings}
        fired = {
            id_: msgspec.to_builtins(finding) | {"id": id_}
            for id_, finding in now.items()
            if id_ not in before or before[id_]["certainty"] != finding.certainty
        }
        resolved = {id_: finding for id_, finding in before.items() if id_ not in now}
        said = [
            *((finding["certainty"], id_, finding["summary"]) for id_, finding in fired.items()),
            *(("resolved", id_, finding["summary"]) for id_, finding in resolved.items()),
            *((each.verdict, None, _summary(each)) for each in self._turned(report.comparisons)),
        ]
        if not said and not renamed:
            return None
        self._log(report.as_of, said)
        for status, findings in (("firing", fired), ("resolved", resolved)):
            for id_, finding in findings.items():
                identity = f"{id_}/{self._journal.commit.number}/{report.as_of.isoformat()}"
                data = {"monitor": report.monitor, "status": status, **finding}
                event = cloud_event(report.monitor, f"finding.{status}", identity, id_, report.as_of, data)
                self._state.outbox.append((id_, event))
        self._state.open = {id_: fired.get(id_) or before[id_] for id_ in now}
        return self._entry()

    def as_announced(self, report: Report) -> Report:
        """The report that was last observed, with what has been announced, and the ids that events have."""
        former = self._state.former_ids

        def renamed(finding: Finding) -> Finding:
            return replace(finding, id=former[finding.id]) if finding.id in former else finding

        history = replace(
            report.history,
            findings=[replace(span, finding=renamed(span.finding)) for span in report.history.findings],
            announcements=msgspec.convert(self._state.announcements, list[Announcement]),
        )
        return replace(report, findings=list(map(renamed, report.findings)), history=history)

    def announced(self, finding_id: str) -> Finding | None:
        """An open finding, as its latest event had it."""
        stored = self._state.open.get(finding_id)
        return None if stored is None else msgspec.convert(stored, Finding)

    def sent(self) -> Entry:
        self._state.outbox = []
        return self._entry()

    def _log(self, at: datetime, said: list[tuple[Any, str | None, str]]) -> None:
        news = [Announcement(at=at, status=status, finding=id_, summary=text) for status, id_, text in said]
        log = [*msgspec.to_builtins(news), *self._state.announcements]
        self._state.announcements = log[: limits.HISTORY_ENTRIES]

    def _turned(self, comparisons: list[Comparison]) -> list[Comparison]:
        """Notes the verdicts, and returns the comparisons whose verdict is new."""
        now = {f"{c.rule}/{c.metric}/{c.incumbent}/{c.challenger}": c for c in comparisons}
        before, self._state.verdicts = self._state.verdicts, {name: c.verdict for name, c in now.items()}
        return [each for name, each in now.items() if before.get(name) != each.verdict]

    def _former_id(self, finding: Finding) -> str | None:
        if finding.id in self._state.open or finding.id in self._state.former_ids:
            return self._state.former_ids.get(finding.id)
        return next((id_ for id_, earlier in self._state.open.items() if _was(earlier, finding)), None)

    def _entry(self) -> Entry:
        return self._journal.entry(b"", 0, records.in_records(records.pack(self._state)))


def _summary(comparison: Comparison) -> str:
    subject = f"{comparison.challenger} against {comparison.incumbent} on {comparison.metric}."
    return " ".join([subject, *comparison.reasons[:1]])


def _was(earlier: dict[str, Any], finding: Finding) -> bool:
    if "basis" in earlier:  # which no finding of format 1 has
        return False
    same_rule = all(
        earlier.get(key) == getattr(finding, key) for key in ("kind", "metric", "cohort", "owner")
    )
    same_limit = finding.kind == "change" or earlier.get("limit") == finding.limit
    versions = {finding.version, *(each.version for each in finding.versions)}
    return same_rule and same_limit and earlier.get("version") in versions
