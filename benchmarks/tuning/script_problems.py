"""Makes a tuning problem of each scikit-learn script, which is edited as a run would edit it."""

import contextlib
import functools
import io
import sys
import tempfile
import types
import warnings
from pathlib import Path
from unittest import mock

from sklearn import datasets

from benchmarks.tuning.problems import Problem, Values
from rsi_engine.files.file_set import OneFile
from rsi_engine.tuning.choosing import Chooser
from rsi_engine.tuning.locating import locate, parameters_in, with_settings

_FOLDER = Path(__file__).with_name("scripts")
# Each script's name, the file that has its settings, and its space.
SCRIPTS = {
    "svm": (
        "svm.py",
        "C=1e-3..1e3:log gamma=1e-5..10.0:log kernel=rbf,linear,poly,sigmoid degree=1..5 "
        "coef0=0.0..2.0 scale=true,false",
    ),
    "mlp": (
        "mlp.py",
        "lr=1e-5..1.0:log alpha=1e-6..10.0:log width=8..128:log batch-size=32..256:log "
        "beta1=0.0..0.99 activation=relu,tanh,logistic",
    ),
    "boosting": (
        "boosting.yaml",
        "learning_rate=0.01..1.0:log max_depth=1..8 min_samples_leaf=1..50:log "
        "subsample=0.3..1.0 max_features=0.1..1.0",
    ),
}
# Reading the data would take as long as the training.
_LOADERS = {
    name: functools.cache(getattr(datasets, name)) for name in ("load_digits", "load_diabetes")
}


@functools.cache
def script(name: str) -> Problem:
    """Finds a script's settings. Its own values are the usual start."""
    path, params = SCRIPTS[name]
    files = OneFile(path, (_FOLDER / path).read_text())
    settings = Chooser(parameters_in(files, [path])).space(params.split()).settings
    located = locate(settings, files)
    source = (_FOLDER / f"{name}.py").read_text()

    def loss(values: Values) -> float:
        edited = {path: with_settings(files, located, values).code}
        return _printed_loss(f"{name}.py", {f"{name}.py": source} | edited)

    domains = {each.name: each.domain for each in settings}
    return Problem(name, domains, {each.name: each.start for each in settings}, loss)


def _printed_loss(main: str, files: dict[str, str]) -> float:
    """Runs the script in this process, since starting Python would take 50 times as long."""
    module = types.ModuleType("script")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()) as output,
        warnings.catch_warnings(action="ignore"),
        mock.patch.object(sys, "argv", [main]),
        mock.patch.multiple(datasets, **_LOADERS),
    ):
        for path, text in files.items():
            Path(path).write_text(text)
        sys.modules[module.__name__] = module  # A dataclass looks its module up.
        exec(files[main], vars(module))
    return float(output.getvalue().removeprefix("loss:"))
