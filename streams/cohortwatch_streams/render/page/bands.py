"""A cohort's bands of scores as the rows of two small plots: their distribution, and their calibration."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

from markupsafe import Markup

from cohortwatch.report.details import Band
from cohortwatch.report.model import MetricInfo
from cohortwatch_streams.render.wording import FEW, Scale

share = Scale(MetricInfo(name="share", title="share", better=None)).value


def titles(bands: Sequence[Band]) -> list[str]:
    """With as few digits as tell the edges apart."""
    edges = [band.high for band in bands if band.high is not None]
    for digits in range(2, 13):
        if len(set(texts := [f"{Decimal(f'{edge:.{digits}g}'):,f}" for edge in edges])) == len(edges):
            break
    if not texts:
        return ["any"]
    return [
        f"under {texts[0]}",
        *(f"{low} to {high}" for low, high in pairwise(texts)),
        f"{texts[-1]} or more",
    ]


def distribution_marks(bands: Sequence[Band]) -> list[Markup]:
    """SVG for each band: a pale bar for earlier, over a full one for lately."""
    shares = [(band.earlier_share or 0, band.recent_share or 0) for band in bands]
    most = max(map(max, shares)) or 1
    bar = Markup('<rect class="{}" y="{}%" height="28%" width="{:.1%}"/>').format
    return [
        bar("earlier", 20, earlier / most) + bar("recent", 52, recent / most) for earlier, recent in shares
    ]


def calibration_marks(band: Band) -> Markup:
    """From 0 to 1: a dotted line for what the scores promised, and a dot for what came true."""
    marks = ""
    if band.mean_score is not None:
        marks += f'<line class="limit" x1="{band.mean_score:.1%}" x2="{band.mean_score:.1%}" y2="100%"/>'
    if band.positive_share is not None:
        hollow = ' class="hollow"' * (band.labelled < FEW)
        marks += f'<circle{hollow} cx="{band.positive_share:.1%}" cy="50%" r="4"/>'
    return Markup(marks)
