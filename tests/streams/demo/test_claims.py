import pytest

from cohortwatch.instants import SECOND
from cohortwatch_streams.demo.claims import CYCLE_SECONDS, REGRESSION, Simulation
from cohortwatch_streams.demo.story import Story
from tests.streams.render.reports import demo_report

START = 1_800_000_000 * SECOND


def test_a_second_depends_on_the_seed_alone():
    def events(seed):
        return list(Simulation(START, seed=seed).events(7))

    assert events(1) == events(1) != events(2)


def test_a_restarted_simulator_reuses_no_id():
    before, after = ({e.case_id for e in Simulation(start).events(0)} for start in (START, START + SECOND))
    assert len(before) == 400
    assert not before & after


@pytest.mark.parametrize(
    ("second", "misses"),
    [(-1000, 0.06), (0, 0.06), (REGRESSION.start, 0.35), (REGRESSION.stop, 0.06), (CYCLE_SECONDS + 60, 0.35)],
)
def test_the_north_breaks_and_is_fixed_in_every_cycle(second, misses):
    events = list(Simulation(START, rate=5000).events(second))
    genuine = {event.case_id for event in events if event.fields.get("genuine")}
    missed = [
        fields["score"] < 0.5
        for _, _, case_id, fields in events
        if case_id in genuine and (fields.get("model_version"), fields.get("region")) == ("v1", "north")
    ]
    assert sum(missed) / len(missed) == pytest.approx(misses, abs=0.07)


def test_the_story_follows_the_reports_and_not_the_clock():
    story = Story()
    healthy = " ".join(story.news(demo_report(0), 200))
    assert "The gate rejects v2" in healthy
    assert "Found" not in healthy
    assert not story.over
    assert "Going by their scores" in healthy

    early = " ".join(story.news(demo_report(26), 201))
    assert "with no label: The scores of v1 in region=west have shifted" in early
    assert "Suspected" in early and "Found" not in early

    (news,) = story.news(demo_report(45), 202)
    assert "region=north" in news
    assert story.over
