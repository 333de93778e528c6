"""Finds the named values in a file, such as `lr = 0.01`."""

import collections
import functools
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from rsi_engine.config.space import as_number
from rsi_engine.files import parsing
from rsi_engine.tuning.finders import config_files, lines, python
from rsi_engine.tuning.finders.names import is_measuring_name
from rsi_engine.tuning.parameters import Parameter

_FINDERS: dict[str, Callable[[str], list[Parameter]]] = {
    ".py": python.in_python,
    ".yaml": config_files.in_yaml,
    ".yml": config_files.in_yaml,
    ".toml": config_files.in_toml,
    ".json": config_files.in_json,
    ".ini": lines.in_config,
    ".cfg": lines.in_config,
    ".conf": lines.in_config,
    ".gin": lines.in_config,
    ".txt": lines.in_config,
    ".sh": lines.in_shell,
}
_FIXED = re.compile(r"(#|//|/\*)[ \t]*fixed\b", re.IGNORECASE)
_MAX_VALUE = 1e12


@functools.lru_cache(maxsize=32)
def find_parameters(path: str, text: str) -> tuple[Parameter, ...]:
    """Returns a file's parameters, in the order in which they are written.

    Each has an address of its own. A file that cannot be read has none.
    """
    finder = _FINDERS.get(PurePosixPath(path).suffix.lower(), lines.in_code)
    try:
        found = finder(text)
        editable = parsing.editable_spans(text)
    except parsing.InvalidProgram:
        return ()
    # A YAML alias gives one value several names, and any of them can show it to be measuring.
    measuring = {each.start for each in found if each.is_measuring or is_measuring_name(each.name)}
    fixed = [(text.rfind("\n", 0, mark.start()), mark.start()) for mark in _FIXED.finditer(text)]
    namesakes = collections.Counter[str]()
    parameters: dict[int, Parameter] = {}
    for each in sorted(found, key=lambda each: each.start):
        is_editable = any(start <= each.start < end for start, end in editable)
        is_huge = abs(as_number(each.value) or 0.0) >= _MAX_VALUE
        if each.start in parameters or is_huge or not is_editable:
            continue
        namesakes[each.address] += 1
        count = namesakes[each.address]
        parameters[each.start] = each._replace(
            path=path,
            address=each.address if count == 1 else f"{each.address}#{count}",
            is_measuring=each.start in measuring,
            is_unlikely=each.is_unlikely or _is_index(each),
            is_fixed=any(line < each.end <= mark for line, mark in fixed),
        )
    return tuple(parameters.values())


def _is_index(parameter: Parameter) -> bool:
    return isinstance(parameter.value, int) and parameter.value < 0
