"""The design effect of a gain, where the same customers fail again and again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cohortwatch.aggregates.declarations import POWERS
from cohortwatch.comparison.evidence import Evidence
from cohortwatch.comparison.pair_values import KNOWN, pair_values
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.clusters import dispersion_in, rounded
from cohortwatch.history.design_effects import design_effects
from cohortwatch.history.group_counts import GroupCounts, group_counts, groups_of, residuals_in, weeks_of
from cohortwatch.history.readings import Source
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import Metric

_MOMENTS = np.linspace(0, 1, 3)[:, None] ** np.array(POWERS)  # of a pair's three values


def with_clusters(
    snapshot: Snapshot, evidence: Evidence, metric: Metric, sources: Sequence[Source], *, paired: bool
) -> Evidence:
    if not snapshot.monitor.predictions.cluster:
        return evidence
    start, end = int(evidence.edges[0]), int(evidence.edges[-1])
    sources = [source.between(start, end) for source in sources]
    if metric.ranks:  # no counts pair the scores, so each version stands alone
        own = (dispersion_in(snapshot, source, metric, evidence.dispersion).most for source in sources)
        return _widened(evidence, np.maximum(*own))
    if paired:
        versions, history = tuple(source.version for source in sources), sources[0].history
        means = [
            [group_counts(snapshot, metric, versions, history.buckets, adds, plain=False)]
            for kind, by_kind in pair_values(metric, history.labelling)
            for adds in [(by_kind[:, KNOWN] @ _MOMENTS).T[:, kind]]
        ]
    else:
        means = [[groups_of(snapshot, metric, source) for source in sources]]
    return _widened(evidence, np.max([_effect(mean, len(evidence.cases)) for mean in means], axis=0))


@remembered
def _effect(sides: Sequence[Sequence[GroupCounts]], slots: int) -> Floats:
    """Of one mean, or of the difference of two."""
    if not len(weeks := weeks_of([part for side in sides for part in side])):
        return np.ones(slots)
    first, *second = (residuals_in(side, weeks, slots, zeros_and_ones=False) for side in sides)
    return rounded(design_effects((first.less(*second) if second else first).so_far())[:, -1])


@remembered
def _widened(evidence: Evidence, effect: Floats) -> Evidence:
    return replace(
        evidence, dispersion=np.maximum(evidence.dispersion, effect), between_periods=evidence.dispersion
    )
