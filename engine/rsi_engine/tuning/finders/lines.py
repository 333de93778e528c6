"""Finds named numbers by patterns, in the kinds of file that we have no parser for."""

import re

from rsi_engine.tuning.finders.names import is_measuring_section
from rsi_engine.tuning.parameters import NUMBER, Parameter, number_in

_END = r"(?=(?:f|f32|f64|[uU]|[lL]+|usize|[iu]\d+)?[ \t]*(?:[,;})#]|//|/\*|\r?$))"
_VALUE = rf"(?P<number>{NUMBER}){_END}"
_IN_CONFIG = re.compile(
    r"""(?:^[ \t-]*|[{,][ \t]*)["']?(?P<name>[A-Za-z_][\w.-]*)["']?"""
    rf"[ \t]*[:=][ \t]*{_VALUE}"
)
_IN_CODE = re.compile(
    r"(?m)^[ \t]*(?:#[ \t]*define[ \t]+|(?:\w+[ \t]+)*?(?:const|constexpr|static|final)[ \t]+"
    rf"(?:\w+[ \t]+)*?)(?P<name>\w+)(?::[ \t]*\w+)?(?:[ \t]*=[ \t]*|[ \t]+){_VALUE}"
)
_SHELL_VARIABLE = re.compile(rf"(?m)^(?:export +)?(?P<name>\w+)={_VALUE}")
_HEADING = re.compile(r"""\s*\[+([\w. "'-]+)\]+\s*([#;].*)?""")
_KEY = re.compile(r"""[\s"'-]*([\w-]+)["']? *:""")
_KEY_OF_OPEN_BRACE = re.compile(r"""([\w-]+)["']? *[:=] *\{[^{}]*$""")
_MAX_LINE = 2000  # A longer line is data.


def in_code(text: str) -> list[Parameter]:
    """Finds `#define` and `const` numbers, as in C and Rust."""
    parameters = (_parameter(found) for found in _IN_CODE.finditer(text))
    return [
        each._replace(syntax="typed", number_type=int if isinstance(each.value, int) else float)
        for each in parameters
    ]


def in_shell(text: str) -> list[Parameter]:
    """Finds `NAME=8`."""
    return [_parameter(found) for found in _SHELL_VARIABLE.finditer(text)]


def in_config(text: str) -> list[Parameter]:
    """Finds `name = 8` and `name: 8`, as in an INI file."""
    parameters = []
    heading: list[str] = []
    keys: dict[int, str] = {}  # Those that the line may be inside, by how far each is indented.
    offset = 0
    for line in text.split("\n"):
        indent = len(line) - len(line.lstrip())
        new_heading = _HEADING.fullmatch(line)
        if new_heading:
            heading = [new_heading[1].strip()]
            keys = {}
        outer_keys = {depth: key for depth, key in keys.items() if depth < indent}
        if len(line) <= _MAX_LINE:
            parameters += _in_line(line, offset, [*heading, *outer_keys.values()])
        key = _KEY.match(line)
        if key:
            keys = outer_keys | {indent: key[1]}
        offset += len(line) + 1
    return parameters


def _in_line(line: str, offset: int, outer_sections: list[str]) -> list[Parameter]:
    parameters = []
    for found in _IN_CONFIG.finditer(line):
        before = line[: found.start("name")]
        if _opens_comment_or_string(before):
            continue
        sections = [*outer_sections, *_KEY_OF_OPEN_BRACE.findall(before)]
        parameter = _parameter(found, offset)._replace(
            address=".".join([*sections, found["name"]]),
            is_measuring=any(map(is_measuring_section, sections)),
        )
        parameters.append(parameter)
    return parameters


def _parameter(found: re.Match[str], offset: int = 0) -> Parameter:
    start, end = found.span("number")
    value = number_in(found["number"])
    return Parameter(found["name"], offset + start, offset + end, value, "numbers")


def _opens_comment_or_string(before: str) -> bool:
    unquoted = re.sub(r"""("[^"]*"|'[^']*')""", "", before.rstrip("\"'"))
    return bool(re.search(r"""(^|\s)[#;]|["']""", unquoted))
