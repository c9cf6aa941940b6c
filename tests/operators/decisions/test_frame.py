import numpy as np
import pytest

from benchmarks.study.world import START, claims_monitor
from cohortwatch.counts.ledger import Ledger
from cohortwatch.decisions.frame import frame_of, label_outages
from cohortwatch.instants import DAY, HOUR


def end_day(labels, as_of, latest_label, complete=False):
    ledger = Ledger({}, first_decision=START, latest_label=latest_label and START + int(latest_label * DAY))
    end = frame_of(claims_monitor(labels), ledger, START + int(as_of * DAY), complete).end
    return end and (end - START) / DAY


def test_the_frame_ends_maturity_before_as_of_on_a_bucket_edge():
    assert end_day({}, 100.7, 50) == end_day({}, 100.7, None) == 70


def test_under_default_it_stops_with_the_label_feed_unless_the_user_vouches_for_it():
    assert end_day({"default": 0}, 100, 50.5) == 20
    assert end_day({"default": 0}, 100, None) is None
    assert end_day({"default": 0}, 100, 50.5, complete=True) == 70


def outage_days(labels_by_hour, decision_days=90, as_of_day=90):
    monitor = claims_monitor({"default": 0}, maturity="7d")
    arrivals = {START + hour * HOUR: int(count) for hour, count in enumerate(labels_by_hour) if count}
    ledger = Ledger({}, label_arrivals=arrivals, first_decision=START)
    frame = frame_of(monitor, ledger, START + as_of_day * DAY, True)
    decisions = frame.rolled(START + np.arange(decision_days * 24) * HOUR)
    outages = label_outages(ledger, frame, decisions, monitor.maturity_us)
    return [(round((o.start - START) / DAY), round((o.end - START) / DAY)) for o in outages]


HOURS = np.arange(90 * 24)
FEEDS = {
    "steady": np.full(len(HOURS), 20),
    "sparse": np.random.default_rng(0).poisson(0.1, len(HOURS)),
    "office hours": 20 * (HOURS % 24 >= 9) * (HOURS % 24 < 17) * (HOURS // 24 % 7 < 5),
    "weekly batch": 5000 * (HOURS % 168 == 100),
}


@pytest.mark.parametrize("feed", FEEDS)
def test_a_usual_pause_is_no_outage_but_a_long_one_is(feed):
    labels = FEEDS[feed].copy()
    assert outage_days(labels) == []
    labels[30 * 24 : 58 * 24] = 0
    [(start, end)] = outage_days(labels)
    assert 23 <= start <= 30 and 58 <= end <= 65


def test_outages_at_either_end_and_with_stragglers():
    labels = FEEDS["steady"] * 10
    labels[: 12 * 24], labels[40 * 24 : 44 * 24], labels[86 * 24 :] = 0, 1, 0
    assert outage_days(labels) == [(0, 12), (40, 44), (86, 90)]


def test_labels_may_stop_when_decisions_have():
    assert outage_days(FEEDS["steady"][: 32 * 24], decision_days=30, as_of_day=200) == []
