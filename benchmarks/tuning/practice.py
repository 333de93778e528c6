"""Defines small scikit-learn problems on which the sampler's defaults may be chosen.

The tables have no continuous settings. Run this module to see the sampler on these problems and on
the tables that are not reported.
"""

import functools
import warnings

from sklearn import datasets, ensemble, linear_model, metrics, preprocessing, svm, tree

from benchmarks.tuning import compare
from benchmarks.tuning.problems import TABLES_FOR_DEFAULTS, Problem, Values, table
from rsi_engine.tuning.specs import parse_spec

_TRAINING_ROWS = 150
_TREES = "max_depth=1..10 min_samples_leaf=1..40:log max_features=0.1..1.0"
_DEFAULT_TREES = {"max_depth": 3, "min_samples_leaf": 1, "max_features": 1.0}


def practice_problems() -> list[Problem]:
    """Starts each problem from scikit-learn's defaults, or from the nearest in its space."""
    x, y = datasets.load_breast_cancer(return_X_y=True)
    cancer = preprocessing.scale(x)[::-1, :10], y[::-1]
    hills = datasets.make_friedman1(450, noise=3.0, random_state=0)
    boosted = f"learning_rate=0.01..1.0:log subsample=0.3..1.0 {_TREES}"
    boosted_start = _DEFAULT_TREES | {"learning_rate": 0.1, "subsample": 1.0}
    seeded = {"random_state": 0}
    return [
        _problem(
            "boosted hills",
            ensemble.GradientBoostingRegressor(n_estimators=12, **seeded),
            hills,
            boosted,
            boosted_start,
        ),
        _problem(
            "boosted cancer",
            ensemble.GradientBoostingRegressor(n_estimators=12, **seeded),
            cancer,
            boosted,
            boosted_start,
        ),
        _problem(
            "tree",
            tree.DecisionTreeRegressor(**seeded),
            hills,
            f"{_TREES} ccp_alpha=1e-4..10.0:log splitter=best,random",
            _DEFAULT_TREES | {"max_depth": 10, "ccp_alpha": 1e-4, "splitter": "best"},
        ),
        _problem(
            "svr",
            svm.SVR(max_iter=2000),
            hills,
            "C=0.01..1e3:log gamma=1e-4..10.0:log epsilon=0.01..10.0:log kernel=rbf,poly,sigmoid",
            {"C": 1.0, "gamma": 1.0, "epsilon": 0.1, "kernel": "rbf"},
        ),
        _problem(
            "sgd",
            linear_model.SGDRegressor(penalty="elasticnet", max_iter=10, **seeded),
            cancer,
            "alpha=1e-6..1.0:log eta0=1e-4..0.1:log l1_ratio=0.0..1.0 power_t=0.0..0.9 "
            "loss=squared_error,huber,epsilon_insensitive",
            {"alpha": 1e-4, "eta0": 0.01, "l1_ratio": 0.15, "power_t": 0.25}
            | {"loss": "squared_error"},
        ),
    ]


def _problem(name: str, model, data, params: str, start: Values) -> Problem:
    domains = {spec.pattern: spec.domain for spec in map(parse_spec, params.split())}
    return Problem(name, domains, start, functools.partial(_loss, model, *data))


def _loss(model, x, y, values: Values) -> float:
    with warnings.catch_warnings(action="ignore"):
        model.set_params(**values).fit(x[:_TRAINING_ROWS], y[:_TRAINING_ROWS])
    return metrics.root_mean_squared_error(y[_TRAINING_ROWS:], model.predict(x[_TRAINING_ROWS:]))


if __name__ == "__main__":
    compare([*map(table, TABLES_FOR_DEFAULTS), *practice_problems()], "usual", ("TPE", "random"))
