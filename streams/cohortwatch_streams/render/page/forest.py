"""Forest plots, as tables: each row has its figures in words, and the same as marks on one shared axis."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from markupsafe import Markup

from cohortwatch.report.model import Cohort, Forecast, Gain, Rate
from cohortwatch_streams.render.wording import Scale


class Tag(NamedTuple):
    text: str
    tone: str = ""
    link: str | None = None


@dataclass(frozen=True)
class Row:
    cohort: Cohort | None  # None where the whole table is about one
    label: str  # the version, or the window
    counts: str
    values: Rate | Gain | Forecast
    colour: str  # a class of page.css
    limits: Sequence[float] = ()
    tags: Sequence[Tag] = ()
    note: str = ""
    few: bool = False
    ranks: dict[str, object] = field(default_factory=dict)  # by which a file's script searches and sorts

    @property
    def worst(self) -> tuple[float | None, float | None]:
        values = self.values
        return (None, None) if isinstance(values, Forecast) else (values.worst_lower, values.worst_upper)


class Forest:
    def __init__(self, scale: Scale, rows: Sequence[Row]) -> None:
        self.scale, self.rows = scale, rows
        # A cohort with too few cases spans everything, and would squeeze the others into a corner.
        telling = [row for row in rows if not row.few and row.values.estimate is not None] or rows
        edges = (edge for row in telling for edge in (row.values.lower, row.values.upper, *row.worst))
        marks = (mark for row in rows for mark in (row.values.estimate, *row.limits))
        shown = [value for value in (*edges, *marks) if value is not None] or [0.0, 1.0]
        margin = 0.04 * (max(shown) - min(shown)) or 0.01
        self._low, self._high = min(shown) - margin, max(shown) + margin

    def ticks(self) -> Iterator[tuple[str, str]]:
        """A few round values, each with its place."""
        rough = (self._high - self._low) / 4
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        for number in range(math.ceil(self._low / step), math.floor(self._high / step) + 1):
            yield self.scale.limit(number * step).partition(" ")[0], self._place(number * step)

    def worst_case(self, row: Row) -> str | None:
        """Only where missing labels make a difference that shows."""
        worst = self.scale.interval(*row.worst)
        same = row.worst[0] is None or worst == self.scale.interval(row.values.lower, row.values.upper)
        return None if same else worst

    def marks(self, row: Row) -> Markup:
        """SVG. It holds numbers and nothing of a user's."""
        values, marks = row.values, []
        for kind, (lower, upper) in ("worst", row.worst), ("range", (values.lower, values.upper)):
            if lower is not None and upper is not None:
                x1, x2 = self._place(lower), self._place(upper)
                marks.append(f'<line class="{kind}" x1="{x1}" x2="{x2}" y1="50%" y2="50%"/>')
        marks += (f'<line class="limit" x1="{x}" x2="{x}" y2="100%"/>' for x in map(self._place, row.limits))
        if values.estimate is not None:
            hollow = ' class="hollow"' * (row.few or isinstance(values, Forecast))
            marks.append(f'<circle{hollow} cx="{self._place(values.estimate)}" cy="50%" r="4"/>')
        return Markup("".join(marks))

    def _place(self, value: float) -> str:
        return f"{min(max((value - self._low) / (self._high - self._low), 0), 1):.1%}"
