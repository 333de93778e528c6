"""Finds the named numbers in a file, such as `lr = 0.01`."""

import re
from pathlib import PurePosixPath

from rsi_engine.files import parsing
from rsi_engine.tuning.finders import config_files, lines, python
from rsi_engine.tuning.finders.base import Finder, NamedNumber
from rsi_engine.tuning.finders.names import is_measuring_name
from rsi_engine.tuning.parameters import Parameter, Place, domain_around

_FINDERS: dict[str, Finder] = {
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
_FIXED = re.compile(r"[^\n]*?(#|//|/\*)[ \t]*fixed\b", re.IGNORECASE)
_MAX_VALUE = 1e12
_MAX_LINE = 2000  # A comment is sought this far, since JSON may be all one line.


def find_settings(path: str, text: str) -> list[Parameter]:
    """Returns a file's parameters. A file that cannot be read has none."""
    finder = _FINDERS.get(PurePosixPath(path).suffix.lower(), lines.in_code)
    try:
        numbers = finder(text)
        editable = parsing.editable_spans(text)
    except parsing.InvalidProgram:
        return []
    # A YAML alias gives one number several names, and any of them can show it to be measuring.
    measuring = {
        each.start for each in numbers if each.is_measuring or is_measuring_name(each.name)
    }
    parameters: dict[int, Parameter] = {}
    for number in numbers:
        is_editable = any(start <= number.start < end for start, end in editable)
        if is_editable and _is_amount(number) and not _is_fixed(text, number):
            place = Place(path, number.start, number.end)
            domain = domain_around(number.value, is_whole=number.is_whole)
            parameter = Parameter(number.name, place, domain, number.start in measuring)
            parameters.setdefault(number.start, parameter)
    return list(parameters.values())


def _is_amount(number: NamedNumber) -> bool:
    is_index = number.is_whole and number.value < 0
    return not is_index and abs(number.value) < _MAX_VALUE


def _is_fixed(text: str, number: NamedNumber) -> bool:
    return _FIXED.match(text, number.end, number.end + _MAX_LINE) is not None
