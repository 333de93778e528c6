"""Reads and sets a space's settings in any version of a program."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from rsi_engine.config.space import Setting, Value
from rsi_engine.files.file_set import FileSet
from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.tuning.parameters import Parameter, with_values
from rsi_engine.tuning.settings import find_parameters


def parameters_in(files: FileSet, paths: Iterable[str]) -> list[Parameter]:
    """Returns the parameters of some of a program's files."""
    return [each for path in paths for each in find_parameters(path, files.read(path) or "")]


def locate(settings: Iterable[Setting], files: FileSet) -> dict[str, Parameter]:
    """Maps each setting's name to its parameter, unless an edit has removed that."""
    names = {(each.path, each.address): each.name for each in settings}
    paths = dict.fromkeys(path for path, _ in names)
    found = {(each.path, each.address): each for each in parameters_in(files, paths)}
    return {name: found[place] for place, name in names.items() if place in found}


def values_in(settings: Iterable[Setting], files: FileSet) -> dict[str, Value]:
    """Returns the value that a program gives each setting. One that cannot be read gives none."""
    try:
        return {name: each.value for name, each in locate(settings, files).items()}
    except InvalidProgram:
        return {}


def with_settings(
    files: FileSet, located: Mapping[str, Parameter], values: Mapping[str, Value]
) -> FileSet:
    """Returns the program with these values in the places that `locate` has found."""
    by_file = defaultdict[str, list[tuple[Parameter, Value]]](list)
    for name, parameter in located.items():
        by_file[parameter.path].append((parameter, values[name]))
    edits = {path: with_values(files.read(path) or "", pairs) for path, pairs in by_file.items()}
    return files.edited(edits)
