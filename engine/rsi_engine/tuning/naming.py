"""Finds the parameters that a name means, and the shortest name that means one parameter."""

import difflib
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from rsi_engine.tuning.parameters import Parameter
from rsi_engine.tuning.specs import ParamSpec

_ITEM = re.compile(r"(\[\d+\])+(?=(#\d+)?$)")
_NAMESAKE = re.compile(r"#\d+$")


def matching(spec: ParamSpec, found: Sequence[Parameter]) -> list[Parameter]:
    """Returns the parameters whose address ends in the pattern. A list stands for its items."""
    pattern = _plain(spec.pattern).replace("[", "[[]")
    in_file = [each for each in found if spec.path in ("", each.path, _file_name(each))]
    in_file = [each for each in in_file if each.path == spec.path] or in_file
    matches = [each for each in in_file if _matches(pattern, each, is_glob=spec.is_glob)]
    if spec.is_glob:
        return matches
    if spec.path:  # The whole address, with its file, can mean nothing else.
        exact = [each for each in matches if _plain(each.address) == _plain(spec.pattern)]
        matches = exact or matches
    likely = [each for each in matches if each.value is not None and not each.is_unlikely]
    return likely or matches


def is_one_setting(matches: Sequence[Parameter]) -> bool:
    """Says whether the matches are one parameter, or the items of one list."""
    return len({(each.path, _ITEM.sub("", each.address)) for each in matches}) == 1


def shortest_name(parameter: Parameter, found: Sequence[Parameter]) -> str:
    """Returns the shortest name by which `--param` finds this parameter, and no other."""
    namesakes = [each for each in found if _plain(each.name) == _plain(parameter.name)]
    for path in ("", parameter.path):
        for ending in _endings(parameter.address):
            if matching(ParamSpec("", path, ending, None), namesakes) == [parameter]:
                return f"{path}:{ending}" if path else ending
    return f"{parameter.path}:{parameter.address}"


def near_names(pattern: str, found: Iterable[Parameter]) -> list[str]:
    """Returns the names that a mistyped one may have meant, the nearest first."""
    names = {_plain(each.name).lower(): each.name for each in found}
    typed = _plain(pattern).rpartition(".")[2].lower()
    close = difflib.get_close_matches(typed, names, n=5)
    holding = [name for name in names if typed in name.split("_")]
    return [names[name] for name in dict.fromkeys([*close, *holding])]


def _matches(pattern: str, parameter: Parameter, *, is_glob: bool) -> bool:
    address = _plain(parameter.address)
    forms = {address, _NAMESAKE.sub("", address)}
    forms |= {_ITEM.sub("", form) for form in forms}
    endings = [ending for form in forms for ending in _endings(form)]
    if is_glob and "." not in pattern:  # Or `lr*` would match all that is inside `lr_schedule`.
        endings = [ending for ending in endings if "." not in ending]
    elif is_glob:  # So that `*.lr` matches an `lr` that is inside nothing too.
        endings += [f".{form}" for form in forms]
    return any(fnmatchcase(ending, pattern) for ending in endings)


def _endings(address: str) -> list[str]:
    """Returns `c`, `b.c` and `a.b.c` for `a.b.c`."""
    parts = address.split(".")
    return [".".join(parts[-count:]) for count in range(1, len(parts) + 1)]


def _plain(name: str) -> str:
    return name.replace("-", "_")


def _file_name(parameter: Parameter) -> str:
    return parameter.path.rpartition("/")[2]
