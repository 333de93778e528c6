"""Finds named numbers by patterns, in the kinds of file that we have no parser for."""

import re

from rsi_engine.tuning.finders.base import NUMBER, NamedNumber, number_at
from rsi_engine.tuning.finders.names import is_measuring_section

_END = r"(?=(?:f|f32|f64|[uU]|[lL]+|usize|[iu]\d+)?[ \t]*(?:[,;})#]|//|/\*|\r?$))"
_VALUE = rf"(?P<number>{NUMBER}){_END}"
_IN_CONFIG = re.compile(
    r"""(?m)(?:^[ \t-]*|[{,][ \t]*)["']?(?P<name>[A-Za-z_][\w.-]*)["']?"""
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


def in_code(text: str) -> list[NamedNumber]:
    """Finds `#define` and `const` numbers, as in C and Rust."""
    return [_number_in(found) for found in _IN_CODE.finditer(text)]


def in_shell(text: str) -> list[NamedNumber]:
    """Finds `NAME=8`."""
    return [_number_in(found) for found in _SHELL_VARIABLE.finditer(text)]


def in_config(text: str) -> list[NamedNumber]:
    """Finds `name = 8` and `name: 8`, as in an INI file."""
    numbers = []
    for found in _IN_CONFIG.finditer(text):
        *above, before = text[: found.start("name")].split("\n")
        if not _opens_comment_or_string(before):
            is_measuring = any(map(is_measuring_section, _sections(above, before)))
            numbers.append(_number_in(found, is_measuring=is_measuring))
    return numbers


def _number_in(found: re.Match[str], *, is_measuring: bool = False) -> NamedNumber:
    start = found.start("number")
    return number_at(found["name"], start, found["number"], is_measuring=is_measuring)


def _opens_comment_or_string(before: str) -> bool:
    unquoted = re.sub(r"""("[^"]*"|'[^']*')""", "", before.rstrip("\"'"))
    return bool(re.search(r"""(^|\s)[#;]|["']""", unquoted))


def _sections(above: list[str], before: str) -> list[str]:
    """Names what a key is inside: a brace, the keys that are indented less, and a `[heading]`."""
    sections: list[str] = _KEY_OF_OPEN_BRACE.findall(before)
    indent = _indent_of(before)
    for line in reversed(above):
        heading = _HEADING.fullmatch(line)
        if heading:
            return [*sections, heading[1]]
        key = _KEY.match(line)
        if key and _indent_of(line) < indent:
            sections.append(key[1])
            indent = _indent_of(line)
    return sections


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())
