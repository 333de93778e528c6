"""Chooses which of a repository's named numbers to tune, and tells the user of the rest."""

import difflib
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from rsi_engine.tuning.finders.names import in_snake_case
from rsi_engine.tuning.known import is_known
from rsi_engine.tuning.parameters import Parameter
from rsi_engine.util.errors import UsageError
from rsi_engine.util.words import some

MAX_SETTINGS = 64
_NAMES_SHOWN = 20
_SEED = re.compile(r"seed|random_state")


def chosen(
    found: Sequence[Parameter], params: Sequence[str], *, has_metric: bool
) -> list[Parameter]:
    """Returns the numbers that `--param` names or, without it, the known hyperparameters."""
    if params:
        return [each for each in found if any(_matches(param, each) for param in params)]
    unmeasuring = (each for each in found if not each.is_measuring)
    return [each for each in unmeasuring if is_known(each.name, has_metric=has_metric)]


def describe_choice(
    found: Sequence[Parameter], tuned: Sequence[Parameter], params: Sequence[str]
) -> list[str]:
    """Returns notes on what is tuned and what is not. Raises `UsageError` if tuning cannot work."""
    for param in params:
        _check_param(param, found)
    others = _names(each for each in found if each not in tuned and not _is_seed(each))
    if not tuned and not others:
        raise UsageError(
            "With no --model, only named numbers such as `lr = 0.1` can change, and the editable "
            "files have none. Add --model NAME, or --edit a file that has some."
        )
    if not tuned:
        raise UsageError(
            "With no --model, hyperparameters are tuned, and none of these is known to be one: "
            f"{some(others, _NAMES_SHOWN)}. Name those that belong to the method, and not to the "
            f"measurement, as in --param {others[0]}."
        )
    if len(tuned) > MAX_SETTINGS:
        raise UsageError(
            f"There are {len(tuned):,} numbers to tune, and the limit is {MAX_SETTINGS}. "
            "Name some with --param, or narrow --edit."
        )
    notes = [f"Tuning {some(_names(tuned), _NAMES_SHOWN)}."]
    if others and not params:
        notes.append(
            f"Found, and left alone: {some(others, _NAMES_SHOWN)}. To choose what is tuned, "
            f"name each, as in --param {others[0]}."
        )
    return notes


def _check_param(param: str, found: Sequence[Parameter]) -> None:
    if any(_matches(param, each) for each in found):
        return
    name = param.rpartition(":")[2]
    if _SEED.search(in_snake_case(name)):
        raise UsageError(f"--param {param}: a seed is never tuned, since its gain would be luck.")
    names = _names(found)
    near = difflib.get_close_matches(name, names) or names
    advice = f"There are: {some(near, _NAMES_SHOWN)}." if near else "They have none."
    raise UsageError(f"--param {param} names no number in the editable files. {advice}")


def _matches(param: str, parameter: Parameter) -> bool:
    """A name stands for an attribute of that name too, and for each item of a short list."""
    path, _, pattern = param.rpartition(":")
    if _is_seed(parameter) or path.removeprefix("./") not in ("", parameter.place.path):
        return False
    names = {parameter.name, parameter.name.rpartition(".")[2]}
    names |= {name.partition("[")[0] for name in names}
    pattern = pattern.lstrip("-").replace("-", "_").replace("[", "[[]")
    return any(fnmatchcase(name.replace("-", "_"), pattern) for name in names)


def _is_seed(parameter: Parameter) -> bool:
    return _SEED.search(in_snake_case(parameter.name)) is not None


def _names(parameters: Iterable[Parameter]) -> list[str]:
    return list(dict.fromkeys(each.name for each in parameters))
