"""Finds the named numbers in Python: variables, arguments, defaults and the values of dicts."""

import ast
import re
from collections.abc import Iterator

from rsi_engine.files.source import Source
from rsi_engine.tuning.finders.base import MAX_LIST_LENGTH, NamedNumber
from rsi_engine.tuning.finders.names import is_measuring_call, is_measuring_section

_OPTION = re.compile(r"(?i)(^|\.)(add_argument|add_option|option|argument|field)$")
_TABLES = ("dict", "config", "namespace")  # A call whose name ends so is a section of settings.


def in_python(text: str) -> list[NamedNumber]:
    """Finds the named numbers, less those that only start a count or a sum."""
    source = Source(re.sub(r"\r(?!\n)", "\n", text))  # Python ends a line at a lone \r too.
    counters = {ast.unparse(n.target) for n in source.parent if isinstance(n, ast.AugAssign)}
    numbers = []
    for node in _signed_literals(source):
        name = _name_of(source, node)
        value = ast.literal_eval(node)
        if not name or name in counters or (value == 0 and _is_local_variable(source, node)):
            continue
        is_whole = isinstance(value, int) and not _is_float_option(source, node)
        sections = [each for each in _sections(source, node) if "train" not in each.lower()]
        is_measuring = any(map(is_measuring_section, sections))
        start, end = source.span(node)
        numbers.append(NamedNumber(name, start, end, float(value), is_whole, is_measuring))
    return numbers


def _signed_literals(source: Source) -> Iterator[ast.expr]:
    """Yields each editable number, with its minus sign if it has one."""
    for node in source.editable:
        if not isinstance(node, ast.Constant) or type(node.value) not in (int, float):
            continue
        if isinstance(node.value, int) and node.value.bit_length() > 64:  # No float may hold it.
            continue
        parent = source.parent[node]
        if isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.USub):
            yield parent
        else:
            yield node


def _is_local_variable(source: Source, node: ast.expr) -> bool:
    is_assigned = isinstance(source.parent[node], ast.Assign | ast.AnnAssign)
    return is_assigned and isinstance(source.scope(node), ast.FunctionDef)


def _is_float_option(source: Source, node: ast.expr) -> bool:
    call = source.parent.get(source.parent[node])
    return isinstance(call, ast.Call) and "type=float" in ast.unparse(call)


def _sections(source: Source, node: ast.AST) -> Iterator[str]:
    """Yields the names of the functions, classes and dicts that a value is inside."""
    for ancestor in source.ancestors(node):
        match ancestor:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield ancestor.name
            case ast.Dict():
                yield _name_of(source, ancestor) or ""
            case ast.Call(func=function) if ast.unparse(function).lower().endswith(_TABLES):
                yield _name_of(source, ancestor) or ""


def _name_of(source: Source, node: ast.expr) -> str | None:
    """Returns the name that a value is given: a variable's, an argument's or a key's."""
    parent = source.parent[node]
    match parent:
        case ast.Assign([ast.Name() | ast.Attribute() as target]) | ast.AnnAssign(target=target):
            return ast.unparse(target)
        case ast.keyword(arg="default"):
            return _name_of_option(source, source.parent[parent])
        case ast.keyword(arg=name):
            function = ast.unparse(getattr(source.parent[parent], "func", parent))
            if not (is_measuring_call(function) or _OPTION.search(function)):
                return name
        case ast.Dict(keys, values) if node in values:
            key = keys[values.index(node)]
            if isinstance(key, ast.Constant) and isinstance(key.value, str):
                return key.value
        case ast.arguments():
            return _name_of_argument(parent, node)
        case ast.Tuple(items) | ast.List(items) if len(items) <= MAX_LIST_LENGTH:
            name = _name_of(source, parent)
            if name:
                return f"{name}[{items.index(node)}]"
    return None


def _name_of_option(source: Source, call: ast.AST) -> str | None:
    """Names what a call with `default=` defines: its longest flag, or what it is assigned to."""
    match call:
        case ast.Call(keywords=keywords) if any(each.arg == "choices" for each in keywords):
            return None  # The program would refuse another value.
        case ast.Call(args=[ast.Constant(str()), *_] as arguments):
            flags = [str(each.value) for each in arguments if isinstance(each, ast.Constant)]
            return max((flag.lstrip("-") for flag in flags), key=len)
        case ast.Call():
            return _name_of(source, call)
    return None


def _name_of_argument(arguments: ast.arguments, default: ast.expr) -> str:
    names = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    defaults = [*arguments.defaults, *arguments.kw_defaults]
    # The defaults belong to the last of the names.
    return names[defaults.index(default) - len(defaults)].arg
