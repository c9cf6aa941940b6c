"""Until when the label feed was alive, from the times that its labels carry."""

from collections.abc import Mapping
from heapq import nlargest

_STRAYS = 4  # so few labels do not make a feed,
_DUE = 20  # in a time that usually brings this many


def label_feed_end(arrivals: Mapping[int, int], latest_label: int | None, bucket: int) -> int | None:
    """The time of the latest label, unless that is one of a few strays after the feed had stopped.

    `arrivals` counts labels by the start of their bucket.

    >>> label_feed_end({100: 50, 110: 50}, 117, 10), label_feed_end({100: 50, 110: 50, 200: 1}, 204, 10)
    (117, 119)
    """
    if latest_label is None or not arrivals:
        return latest_label
    # The archive's labels have lost their times, so they set no pace.
    dated = {start: labels for start, labels in arrivals.items() if start}
    first, total = min(dated, default=0), sum(dated.values())
    end, later = latest_label, 0
    for start in nlargest(_STRAYS + 1, dated):
        pace = (total - later) / (start + bucket - first)
        if later <= _STRAYS and pace * (latest_label - start - bucket) >= _DUE:
            end = start + bucket - 1
        later += dated[start]
    return end
