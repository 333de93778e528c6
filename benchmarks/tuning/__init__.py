"""Our sampler beside Optuna's TPE and GP samplers and random search, with one space and one start.

A run's normalised regret is how far its best loss is above the problem's lowest, as a share of how
far the median of the space is. It takes about an hour, most of it in the other tools, whose results
are then kept.

A usual start is the script's own values, or the table's nearest to its library's defaults or to
ResNet. A poor one is the worst of 8 random draws. Optuna has its default settings, and is told the
order of a list of numbers. The samplers are called directly, so the runs that measure noise and
test a winner are not counted.
"""

import statistics
from collections.abc import Sequence

from benchmarks import report
from benchmarks.tuning import peers, speed
from benchmarks.tuning.problems import REPORTED_TABLES, Problem, table
from benchmarks.tuning.script_problems import SCRIPTS, script
from rsi_engine.tuning import sampler
from rsi_engine.tuning.trials import Trial

_SEEDS = 10
_SEEDS_WITH_GP = 6  # A run of that sampler takes 20 s.
_BUDGETS = (25, 50, 100)
_TARGETS = "0.8, 0.8, 1.0"

Runs = dict[str, list[list[float]]]  # The losses of each seed's run, by method.


def main() -> None:
    speed.main()
    problems = [*map(table, REPORTED_TABLES), *map(script, SCRIPTS)]
    compare(problems, "usual", ("TPE", "random"))
    compare(problems, "poor", ("TPE", "random"))
    compare(problems, "usual", ("TPE", "GP", "random"), _SEEDS_WITH_GP)


def compare(
    problems: Sequence[Problem], start: str, others: Sequence[str], seeds: int = _SEEDS
) -> None:
    """Prints each method's mean regret after each budget, for each problem and for all."""
    budgets = ", ".join(map(str, _BUDGETS))
    print(f"  From a {start} start, on {seeds} seeds, after {budgets} evaluations:")
    regrets = []
    for problem in problems:
        runs = {"ours": [our_losses(problem, start, seed) for seed in range(seeds)]}
        for peer in others:
            runs[peer] = [peers.losses_of(peer, problem, start, seed) for seed in range(seeds)]
        regrets.append(_regrets(problem, runs))
        report(problem.name, _row(regrets[-1]))
    means = {
        method: [statistics.fmean(each) for each in zip(*(r[method] for r in regrets), strict=True)]
        for method in regrets[0]
    }
    report("mean", _row(means))
    ratios = [ours / theirs for ours, theirs in zip(means["ours"], means["TPE"], strict=True)]
    report("ours over TPE's", ", ".join(f"{ratio:.2f}" for ratio in ratios), _TARGETS)


def our_losses(problem: Problem, start: str, seed: int) -> list[float]:
    """Asks the sampler as `tune` does, and returns the loss of each evaluation."""
    first = problem.start(start, seed)
    losses = [problem.loss(first)]
    trials = [Trial(first, "scored", -losses[0])]
    while len(trials) < peers.EVALUATIONS:
        values = sampler.suggest(problem.domains, first, trials, seed * 1000 + len(trials))
        losses.append(problem.loss(values))
        trials.append(Trial(values, "scored", -losses[-1]))
    return losses


def _regrets(problem: Problem, runs: Runs) -> dict[str, list[float]]:
    """For a script, the lowest is the lowest of any run, and the median is random search's."""
    lowest = problem.lowest
    median = problem.median
    if lowest is None or median is None:
        lowest = min(min(losses) for each in runs.values() for losses in each)
        median = statistics.median(loss for losses in runs["random"] for loss in losses[1:])
    return {
        method: [
            (statistics.fmean(min(losses[:budget]) for losses in each) - lowest) / (median - lowest)
            for budget in _BUDGETS
        ]
        for method, each in runs.items()
    }


def _row(regrets: dict[str, list[float]]) -> str:
    cells = (" ".join([name, *(f"{each:.4f}" for each in row)]) for name, row in regrets.items())
    return " | ".join(cells)
