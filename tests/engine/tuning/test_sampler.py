"""Has the sampler search small spaces whose best values are known."""

import math
import random

import numpy as np
import pytest

from rsi_engine.analysis.importance import shares
from rsi_engine.config.space import Setting
from rsi_engine.tuning.sampler import suggest
from rsi_engine.tuning.specs import parse_domain
from rsi_engine.tuning.trials import Trial
from rsi_engine.util.gaussian_process import GaussianProcess, standardised


def space(**texts):
    return {name: parse_domain(text) for name, text in texts.items()}


def search(domains, start, trial_of, count, seed=0):
    trials = [trial_of(start)]
    while len(trials) < count:
        trials.append(trial_of(suggest(domains, start, trials, seed * 1000 + len(trials))))
    return trials


def best_of(trials):
    return max((each for each in trials if each.status == "scored"), key=lambda each: each.fitness)


MIXED = space(lr="1e-5..1.0:log", depth="1..12", kernel="rbf,linear,poly", scale="true,false")


def mixed(values):
    loss = math.log10(values["lr"] / 0.02) ** 2 + (values["depth"] - 9) ** 2 / 10
    return Trial(values, "scored", -loss - (values["kernel"] != "poly") - (not values["scale"]))


@pytest.mark.parametrize("seed", range(2))
def test_the_best_of_a_mixed_space_is_found_from_a_poor_start(seed):
    start = {"lr": 1e-5, "depth": 1, "kernel": "rbf", "scale": False}
    trials = search(MIXED, start, mixed, 35, seed)
    assert best_of(trials).fitness > -0.15
    assert len({str(each.values) for each in trials}) == len(trials)


def test_values_lie_in_their_domains_though_the_start_does_not():
    start = {"lr": 0.0, "depth": None, "kernel": "sigmoid", "scale": "auto"}
    trials = search(MIXED, start, lambda v: Trial(v, "scored", 9.0) if v is start else mixed(v), 15)
    for trial in trials[1:]:
        assert all(MIXED[name].holds(value) for name, value in trial.values.items())


def test_a_start_that_holds_up_keeps_the_first_trials_near_it():
    domains = space(**{f"x{n}": "0.0..1.0" for n in range(8)})
    start = dict.fromkeys(domains, 0.123456)

    def trial_of(values):
        return Trial(values, "scored", -sum((x - 0.15) ** 2 for x in values.values()))

    trials = search(domains, start, trial_of, 14)
    anywhere = -8 * (1 / 12 + 0.35**2)
    assert np.median([each.fitness for each in trials]) > anywhere / 5
    assert any(0.123456 in each.values.values() for each in trials[1:])


@pytest.mark.parametrize("has_score", [False, True], ids=["a crash", "a guard"])
def test_a_region_that_fails_is_avoided_though_the_score_points_into_it(has_score):
    def trial_of(values):
        fitness = values["x"] - (values["y"] - 0.5) ** 2
        if values["x"] > 0.4:
            return Trial(values, "failed", fitness if has_score else None)
        return Trial(values, "scored", fitness)

    trials = search(space(x="0.0..1.0", y="0.0..1.0"), {"x": 0.1, "y": 0.1}, trial_of, 35)
    assert best_of(trials).fitness > 0.35
    assert sum(each.values["x"] > 0.5 for each in trials[10:]) <= 4


def test_trials_that_run_side_by_side_are_spread_out():
    domains = space(x="0.0..1.0", y="0.0..1.0")
    start = {"x": 0.5, "y": 0.5}
    trials = search(domains, start, lambda v: Trial(v, "scored", math.sin(9 * v["x"] * v["y"])), 7)
    for _ in range(4):
        trials.append(Trial(suggest(domains, start, trials, seed=1), "pending"))
    points = [tuple(each.values.values()) for each in trials[-4:]]
    assert min(math.dist(a, b) for a in points for b in points if a is not b) > 0.03


def test_a_small_space_is_used_up_without_a_repeat():
    domains = space(a="1,true,x", b="1..4")
    start = {"a": 1, "b": 1}
    trials = search(domains, start, lambda values: Trial(values, "scored", 0.0), 12)
    assert len({repr(each.values) for each in trials}) == 12
    assert suggest(domains, start, trials, 0) is None


def test_scores_of_any_size_and_a_long_history_give_a_suggestion():
    rng = random.Random(0)
    domains = space(x="0.0..1.0")
    fitnesses = [1.7e308, -1.7e308, 0.0, 5e-324, 1.0]
    for count in (8, 700):
        trials = [Trial({"x": rng.random()}, "scored", rng.choice(fitnesses)) for _ in range(count)]
        assert domains["x"].holds(suggest(domains, trials[0].values, trials, 0)["x"])


def test_the_model_predicts_new_points_within_the_spread_that_it_gives():
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.random((160, 2)), rng.integers(3, size=160)])
    values = np.sin(5 * points[:, 0]) + (points[:, 2] == 1)
    model = GaussianProcess.fit(points[:60], values[:60], np.array([False, False, True]))
    means, spreads = model.predict(points[60:])
    errors = np.abs(means - values[60:])
    assert errors.mean() < 0.05 and (errors < 3 * spreads).all()


def test_standardising_keeps_the_order_and_tames_a_run_that_diverged():
    fitnesses = -np.array([0.1, 0.11, 0.13, 0.2, 0.4, 1e6])
    values = standardised(fitnesses)
    assert (np.diff(values) < 0).all() and values[0] - values[4] > 0.2


def test_importances_follow_the_settings_that_move_the_score():
    domains = MIXED | space(idle="0.0..1.0")
    settings = [Setting(name, "a.py", name, domain, None) for name, domain in domains.items()]
    rng = random.Random(0)
    trials = [{n: each.value_at(rng.random()) for n, each in domains.items()} for _ in range(60)]
    found = shares(settings, trials, [mixed(each).fitness for each in trials])
    assert sum(found.values()) == pytest.approx(1)
    assert found["lr"] > found["depth"] > found["scale"] > found["idle"] and found["idle"] < 0.01
    assert shares(settings, trials, [1.0] * 60) == {}
