"""Runs Optuna's samplers and random search on a problem. Results are kept in the user's cache."""

import json
import random
import warnings

import optuna
import platformdirs

from benchmarks.tuning.problems import Problem, Values
from rsi_engine.config.space import Domain, Range, Value

EVALUATIONS = 100
_SAMPLERS = {"TPE": optuna.samplers.TPESampler, "GP": optuna.samplers.GPSampler}
_CACHE = platformdirs.user_cache_path("rsi-tui") / "tuning" / f"optuna-{optuna.__version__}"


def losses_of(peer: str, problem: Problem, start: str, seed: int) -> list[float]:
    """Returns the loss of each evaluation in one run, of which the first is the start's."""
    path = _CACHE / f"{peer}-{problem.name}-{start}-{seed}.json"
    if not path.exists():
        first = problem.start(start, seed)
        if peer == "random":
            losses = _random_search(problem, first, seed)
        else:
            losses = _study(peer, problem, first, seed)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(losses))
    return json.loads(path.read_text())


def _random_search(problem: Problem, first: Values, seed: int) -> list[float]:
    rng = random.Random(seed)
    drawn = [problem.draw(rng) for _ in range(EVALUATIONS - 1)]
    return [problem.loss(values) for values in (first, *drawn)]


def _study(peer: str, problem: Problem, first: Values, seed: int) -> list[float]:
    def objective(trial: optuna.Trial) -> float:
        domains = problem.domains.items()
        return problem.loss({name: _suggest(trial, name, domain) for name, domain in domains})

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        study = optuna.create_study(sampler=_SAMPLERS[peer](seed=seed))
        study.enqueue_trial({name: _as_given(problem.domains[name], first[name]) for name in first})
        study.optimize(objective, n_trials=EVALUATIONS)
    return [trial.value for trial in study.trials]


def _suggest(trial: optuna.Trial, name: str, domain: Domain) -> Value:
    """Gives Optuna a list of numbers by its indices, so that it knows their order as we do."""
    if isinstance(domain, Range):
        suggest = trial.suggest_int if domain.is_whole else trial.suggest_float
        return suggest(name, domain.low, domain.high, log=domain.scale == "log")
    if domain.is_ordered:
        return domain.values[trial.suggest_int(name, 0, len(domain.values) - 1)]
    return trial.suggest_categorical(name, domain.values)


def _as_given(domain: Domain, value: Value) -> Value:
    if isinstance(domain, Range) or not domain.is_ordered:
        return value
    return domain.values.index(value)
