"""Finds the named values in YAML, JSON and TOML, each by its own parser.

A file that its parser refuses, such as a template or JSON with comments, is read line by line.
The parsers are imported when needed, since they are slow to load.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from rsi_engine.config.space import Value
from rsi_engine.tuning.finders import lines
from rsi_engine.tuning.finders.names import is_measuring_section
from rsi_engine.tuning.parameters import (
    MAX_LIST_LENGTH,
    NUMBER,
    USUAL_LIST_LENGTH,
    Parameter,
    Syntax,
    number_in,
)

_NAME = re.compile(r"[^\W\d]")  # A key that starts otherwise is an index or an id.
_JSON_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"(?P<colon>\s*:)?|[^\s,:\[\]{}"\ufeff]+')
_YAML_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S*\s+)*")
_MARK = "\0"  # TOML cannot hold this character.


@dataclass
class _Literal:
    """Stands for a value in a parsed file, and knows where it is written."""

    text: str
    value: Value
    start: int = 0


class _Pairs(list[tuple[str, Any]]):
    """Holds a JSON object's members in the order in which they are written, repeats and all."""


class _Position(NamedTuple):
    """Says what the file calls a value, and what kind of place it is in."""

    address: str = ""
    name: str = ""
    is_measuring: bool = False
    is_unlikely: bool = False


def in_yaml(text: str) -> list[Parameter]:
    """Finds the values in every document of a YAML file."""
    import yaml

    try:
        documents = yaml.compose_all(text, yaml.SafeLoader)
        trees = [_yaml_tree(each, text, {}) for each in documents]
        return [each for tree in trees for each in _parameters(tree, "yaml")]
    except (yaml.YAMLError, RecursionError):
        return lines.in_config(text)


def in_json(text: str) -> list[Parameter]:
    """Finds the values in a JSON file."""
    tokens = (token for token in _JSON_TOKEN.finditer(text) if not token["colon"])
    try:
        parsed = json.loads(text.removeprefix("\ufeff"), object_pairs_hook=_Pairs)
        return _parameters(_json_tree(parsed, tokens), "json")
    except (ValueError, RecursionError):
        return lines.in_config(text)


def in_toml(text: str) -> list[Parameter]:
    """Finds the values in a TOML file.

    tomlkit keeps a file's layout but tells no positions. So each value is replaced by a mark,
    and the marks are found in the text that it writes.
    """
    import tomlkit

    try:
        document = tomlkit.parse(text)
    except (tomlkit.exceptions.TOMLKitError, RecursionError):
        return lines.in_config(text)
    literals: list[_Literal] = []
    tree = _marked_toml_tree(document, literals)
    first, *pieces = document.as_string().split(_MARK)
    restored = [first]
    length = len(first)
    for index, following in zip(pieces[::2], pieces[1::2], strict=True):
        literal = literals[int(index)]
        literal.start = length
        restored += [literal.text, following]
        length += len(literal.text) + len(following)
    if "".join(restored) != text:  # It has moved a table, so the positions would be wrong.
        return lines.in_config(text)
    return _parameters(tree, "toml")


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
    else:
        built[id(node)] = _yaml_literal(node, text)
    return built[id(node)]


def _yaml_literal(node: Any, text: str) -> _Literal | None:
    end = node.end_mark.index
    prefix = _YAML_ANCHOR_AND_TAG.match(text, node.start_mark.index, end)
    assert prefix
    start = prefix.end()
    written = text[start:end]
    kind = node.tag.rpartition(":")[2]
    has_tag = "!" in prefix[0]
    if not node.value and node.style is None:
        return None
    if "\n" in written or (has_tag and kind not in ("int", "float")):
        return None
    if re.fullmatch(NUMBER, written):  # Most programs mean 1e-3 as a number, though YAML does not.
        return _Literal(written, number_in(written), start)
    values = {"str": node.value, "null": None, "bool": written.lower() in ("true", "yes", "on")}
    return _Literal(written, values[kind], start) if kind in values else None


def _json_tree(parsed: Any, tokens: Iterator[re.Match[str]]) -> Any:
    """Pairs each value with the next token, since the parser has kept them in their order."""
    if isinstance(parsed, _Pairs):
        return {key: _json_tree(value, tokens) for key, value in parsed}
    if isinstance(parsed, list):
        return [_json_tree(item, tokens) for item in parsed]
    token = next(tokens)
    if type(parsed) not in (int, float):
        return _Literal(token[0], parsed, token.start())
    return _number(token[0], token.start())


def _marked_toml_tree(container: Any, literals: list[_Literal]) -> Any:
    """Turns a table or an array into dicts, lists and literals, and marks each value in it."""
    from tomlkit.items import Integer, Trivia

    is_table = isinstance(container, dict)
    keys: list[Any] = list(container if is_table else range(len(container)))
    tree: dict[Any, Any] = dict.fromkeys(keys)
    for key in keys:
        item = container[key]
        if isinstance(item, dict | list):
            tree[key] = _marked_toml_tree(item, literals)
            continue
        tree[key] = _toml_literal(item)
        if tree[key]:
            trivia = getattr(item, "trivia", Trivia())
            container[key] = Integer(0, trivia, f"{_MARK}{len(literals)}{_MARK}")
            literals.append(tree[key])
    return tree if is_table else list(tree.values())


def _toml_literal(item: Any) -> _Literal | None:
    from tomlkit.items import Bool, String

    if isinstance(item, bool | Bool):
        return _Literal(str(bool(item)).lower(), bool(item))
    if isinstance(item, String):
        return _Literal(item.as_string(), item.unwrap())
    return _number(item.as_string())


def _number(text: str, start: int = 0) -> _Literal | None:
    return _Literal(text, number_in(text), start) if re.fullmatch(NUMBER, text) else None


def _parameters(tree: Any, syntax: Syntax) -> list[Parameter]:
    return [
        Parameter(
            at.address,
            literal.start,
            literal.start + len(literal.text),
            literal.value,
            syntax,
            is_measuring=at.is_measuring,
            is_unlikely=at.is_unlikely,
        )
        for literal, at in _walk(tree, _Position(), set())
        if _NAME.match(at.name)
    ]


def _walk(
    tree: Any, at: _Position, seen: set[tuple[int, bool]]
) -> Iterator[tuple[_Literal, _Position]]:
    if isinstance(tree, _Literal):
        yield tree, at
        return
    at = at._replace(is_measuring=at.is_measuring or is_measuring_section(at.name))
    if (id(tree), at.is_measuring) in seen:  # Aliases of aliases can multiply without end.
        return
    seen.add((id(tree), at.is_measuring))
    if isinstance(tree, dict):
        for key, value in tree.items():
            address = f"{at.address}.{key}" if at.address else key
            yield from _walk(value, at._replace(address=address, name=key), seen)
    elif isinstance(tree, list):
        for index, item in enumerate(tree):
            inside = at._replace(address=f"{at.address}[{index}]")
            if isinstance(item, dict):
                yield from _walk(item, inside, seen)
            elif len(tree) <= MAX_LIST_LENGTH:
                is_unlikely = at.is_unlikely or len(tree) > USUAL_LIST_LENGTH
                yield from _walk(item, inside._replace(is_unlikely=is_unlikely), seen)
