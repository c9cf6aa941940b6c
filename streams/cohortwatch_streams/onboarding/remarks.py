"""What `check` has to say, line by line."""

from dataclasses import dataclass, field

from cohortwatch_streams.render.table import printable


@dataclass
class Remarks:
    lines: list[str] = field(default_factory=list)
    problems: int = 0

    def heading(self, text: str) -> None:
        self.lines += [*([""] if self.lines else []), printable(text)]

    def note(self, text: str) -> None:
        self._add("", text)

    def fine(self, text: str) -> None:
        self._add("ok", text)

    def warn(self, text: str) -> None:
        self._add("warning", text)

    def problem(self, text: str) -> None:
        self.problems += 1
        self._add("PROBLEM", text)

    def _add(self, mark: str, text: str) -> None:
        self.lines.append(f"  {mark:<8}{printable(text)}")
