"""Times the choice of one proposal, at 500 trials and 20 settings."""

import random
import statistics
import time

from benchmarks import report
from benchmarks.tuning.problems import Problem, Values
from rsi_engine.tuning import sampler
from rsi_engine.tuning.specs import parse_domain
from rsi_engine.tuning.trials import Trial

_KINDS = ("1e-5..0.1:log", "0.0..0.6", "2..12", "16,32,64,128", "a,b,c")
_DOMAINS = {f"x{number}": parse_domain(_KINDS[number % 5]) for number in range(20)}
_FAILING_SHARE = 0.1  # With failures, a second model is fitted.


def main() -> None:
    rng = random.Random(0)
    problem = Problem("bowl", _DOMAINS, {}, _loss)
    trials = []
    for _ in range(500):
        values = problem.draw(rng)
        fails = rng.random() < _FAILING_SHARE
        trials.append(Trial(values, "failed") if fails else Trial(values, "scored", -_loss(values)))
    seconds = []
    for seed in range(9):
        began = time.process_time()
        sampler.suggest(_DOMAINS, trials[0].values, trials, seed)
        seconds.append(time.process_time() - began)
    report("a proposal at 500 trials, 20 settings", f"{statistics.median(seconds):.2f} s", "0.3 s")


def _loss(values: Values) -> float:
    return sum((domain.position_of(values[name]) - 0.3) ** 2 for name, domain in _DOMAINS.items())
