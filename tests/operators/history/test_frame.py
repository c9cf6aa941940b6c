from benchmarks.study.world import START, claims_monitor
from cohortwatch.aggregates.ledger import Ledger
from cohortwatch.history.frame import frame_of
from cohortwatch.instants import DAY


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


def test_a_few_stray_labels_do_not_make_a_feed():
    monitor, steady = claims_monitor({"default": 0}), {START + day * DAY: 100 for day in range(51)}
    for strays, day in ((1, 20), (4, 20), (5, 70)):
        ledger = Ledger(
            {}, label_arrivals=steady | {START + 100 * DAY: strays}, latest_label=START + 100 * DAY
        )
        assert frame_of(monitor, ledger, START + 100 * DAY, False).end == START + day * DAY
