"""Finds the named numbers in YAML, JSON and TOML, each by its own parser.

A file that its parser refuses, such as a template or JSON with comments, is read line by line.
The parsers are imported when needed, since they are slow to load.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rsi_engine.tuning.finders import lines
from rsi_engine.tuning.finders.base import MAX_LIST_LENGTH, NUMBER, NamedNumber, number_at
from rsi_engine.tuning.finders.names import is_measuring_section

_NAME = re.compile(r"[^\W\d]")  # A key that starts otherwise is an index or an id.
_JSON_STRING_OR_NUMBER = re.compile(r'"(?:\\.|[^"\\])*"|(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)')
_MARK = "\0"  # TOML cannot hold this character.


class _Literal:
    """Stands for a number in a parsed file, and knows where it is written."""

    def __init__(self, text: str, start: int = 0) -> None:
        self.text = text
        self.start = start


class _Position(NamedTuple):
    """Says what the file calls a value, and whether that is inside a section like `eval`."""

    name: str = ""
    is_measuring: bool = False


def in_yaml(text: str) -> list[NamedNumber]:
    """Finds the numbers in every document of a YAML file."""
    import yaml

    try:
        documents = list(yaml.compose_all(text, yaml.SafeLoader))
        return _named_numbers([_yaml_tree(each, text, {}) for each in documents])
    except (yaml.YAMLError, RecursionError):
        return lines.in_config(text)


def in_json(text: str) -> list[NamedNumber]:
    """Finds the numbers in a JSON file."""
    # The parser meets the numbers in the order in which they are written.
    starts = (found.start() for found in _JSON_STRING_OR_NUMBER.finditer(text) if found[1])

    def literal(number: str) -> _Literal:
        return _Literal(number, next(starts))

    try:
        tree = json.loads(text.removeprefix("\ufeff"), parse_int=literal, parse_float=literal)
        return _named_numbers(tree)
    except (ValueError, RecursionError):
        return lines.in_config(text)


def in_toml(text: str) -> list[NamedNumber]:
    """Finds the numbers in a TOML file.

    tomlkit keeps a file's layout but tells no positions. So each number is replaced by a mark,
    and the marks are found in the text that it writes.
    """
    import tomlkit

    try:
        document = tomlkit.parse(text)
    except (tomlkit.exceptions.TOMLKitError, RecursionError):
        return lines.in_config(text)
    literals: list[_Literal] = []
    tree = _marked_toml_tree(document, literals)
    restored, *pieces = document.as_string().split(_MARK)
    for index, following in zip(pieces[::2], pieces[1::2], strict=True):
        literal = literals[int(index)]
        literal.start = len(restored)
        restored += literal.text + following
    if restored != text:  # It has moved a table, so the positions would be wrong.
        return lines.in_config(text)
    return _named_numbers(tree)


def _yaml_tree(node: Any, text: str, built: dict[int, Any]) -> Any:
    """Turns YAML's nodes into dicts, lists and literals. An alias shares its anchor's."""
    if id(node) in built:
        return built[id(node)]
    built[id(node)] = None  # An alias inside its own anchor stands for nothing.
    if node.id == "mapping":
        pairs = [(key.value, value) for key, value in node.value if key.id == "scalar"]
        built[id(node)] = {key: _yaml_tree(value, text, built) for key, value in pairs}
    elif node.id == "sequence":
        built[id(node)] = [_yaml_tree(item, text, built) for item in node.value]
    elif node.style is None:  # It has no quotes.
        start = node.end_mark.index - len(node.value)
        has_tag = "!" in text[node.start_mark.index : start]
        if not has_tag or node.tag.endswith((":int", ":float")):
            built[id(node)] = _Literal(node.value, start)
    return built[id(node)]


def _marked_toml_tree(container: Any, literals: list[_Literal]) -> Any:
    """Turns a table or an array into dicts, lists and literals, and marks each number in it."""
    from tomlkit.items import Float, Integer

    is_table = isinstance(container, dict)
    keys: list[Any] = list(container if is_table else range(len(container)))
    tree: dict[Any, Any] = dict.fromkeys(keys)
    for key in keys:
        item = container[key]
        if isinstance(item, dict | list):
            tree[key] = _marked_toml_tree(item, literals)
        elif isinstance(item, Integer | Float):
            container[key] = Integer(0, item.trivia, f"{_MARK}{len(literals)}{_MARK}")
            tree[key] = _Literal(item.as_string())
            literals.append(tree[key])
    return tree if is_table else list(tree.values())


def _named_numbers(tree: Any) -> list[NamedNumber]:
    return sorted(_walk(tree, _Position(), set()), key=lambda number: number.start)


def _walk(tree: Any, at: _Position, seen: set[tuple[int, bool]]) -> Iterator[NamedNumber]:
    if isinstance(tree, _Literal):
        if _NAME.match(at.name) and re.fullmatch(NUMBER, tree.text):
            yield number_at(at.name, tree.start, tree.text, is_measuring=at.is_measuring)
        return
    is_measuring = at.is_measuring or is_measuring_section(at.name)
    if (id(tree), is_measuring) in seen:  # Aliases of aliases can multiply without end.
        return
    seen.add((id(tree), is_measuring))
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from _walk(value, _Position(key, is_measuring), seen)
    elif isinstance(tree, list):
        for index, item in enumerate(tree):
            if isinstance(item, dict):
                yield from _walk(item, at, seen)
            elif len(tree) <= MAX_LIST_LENGTH:
                yield from _walk(item, at._replace(name=f"{at.name}[{index}]"), seen)
