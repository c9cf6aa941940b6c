import numpy as np
import pyarrow as pa
import pytest

from cohortwatch.explanation.slices import Search
from tests.operators.explanation.trials import WORLDS, hit_rate


@pytest.mark.parametrize("name", ["a planted value", "a planted range"])
def test_a_planted_slice_comes_first(name):
    assert hit_rate(WORLDS[name], 30) >= 0.9


@pytest.mark.parametrize("name", ["nothing", "rings of 8", "rings of 8 over the whole window"])
def test_noise_seldom_gives_a_lead(name):
    assert hit_rate(WORLDS[name], 60) <= 0.05


def leads(harm, weight=None, cluster=None, **fields):
    columns = {name: pa.array(values) for name, values in fields.items()}
    weight = np.ones(len(harm)) if weight is None else weight
    return [lead.where for lead in Search(harm.astype(float), weight, columns, cluster).leads()]


def test_separate_slices_are_each_found_and_a_missing_value_is_one():
    random = np.random.default_rng(0)
    app, city = random.choice(["a", "b", "c", ""], 4_000), random.choice(list("pqrstuvw"), 4_000)
    harm = random.random(4_000) < np.where((app == "") | (city == "q"), 0.5, 0.05)
    assert leads(harm, app=app, city=city) == [{"app": None}, {"city": "q"}]


def test_weights_undo_a_sample_that_favours_errors_in_one_slice():
    random = np.random.default_rng(0)
    app, harm = random.choice(["a", "b"], 20_000), random.random(20_000) < 0.1
    chance = np.where((app == "a") & harm, 1, 0.2)
    drawn = random.random(20_000) < chance
    assert leads(harm[drawn], app=app[drawn]) == [{"app": "a"}]
    assert leads(harm[drawn], 1 / chance[drawn], app=app[drawn]) == []


def test_customers_who_fail_all_along_give_no_lead_once_they_are_the_cluster():
    found = {True: 0, False: 0}
    for seed in range(20):
        random = np.random.default_rng(seed)
        customer = random.integers(0, 64, 4_000)
        harm, plan = (random.random(64) < 0.3)[customer], random.choice(list("abcd"), 64)[customer]
        for mapped in found:
            found[mapped] += bool(leads(harm, cluster=customer % 32 if mapped else None, plan=plan))
    assert found[True] <= 1 < 10 < found[False]


@pytest.mark.parametrize("cases", [0, 1, 2, 11])
def test_a_few_cases_give_no_lead(cases):
    assert leads(np.arange(cases) % 2, app=[str(n % 2) for n in range(cases)]) == []
