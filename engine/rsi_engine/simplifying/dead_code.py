"""Removes the variables, inputs, helper functions and imports that a policy no longer uses."""

import ast
import re
import textwrap

from rsi_engine.files.source import Source
from rsi_engine.files.tidy import Edit, edited
from rsi_engine.simplifying.zeros import WIDTH

_UNUSED = "_"
# Any other call may change some state, and so stays even if nothing reads its result.
_PURE_CALLS = {
    *("abs", "min", "max", "sum", "len", "float", "int", "bool", "round", "list", "tuple"),
    *("array", "asarray", "ravel", "tolist", "item", "clip", "minimum", "maximum", "where"),
    *("tanh", "sin", "cos", "exp", "sqrt", "sign", "copysign", "hypot", "atan2", "arctan2"),
}


def without_dead_code(code: str) -> str:
    """Returns a program that acts in the same way. A `# fixed` line goes too, if it is dead."""
    while True:
        edit = _next_edit(Source(code))
        if edit is None:
            return re.sub(r"\n{4,}", "\n\n\n", code).lstrip("\n")
        code = edited(code, [edit])


def _next_edit(source: Source) -> Edit | None:
    statements = [node for node in source.parent if isinstance(node, ast.stmt)]
    definitions = {node: _defined_by(source, node) for node in statements}
    live = _live_names(source, definitions)
    for statement, names in definitions.items():
        is_dead = bool(names) and live.isdisjoint(names)
        if is_dead or _does_nothing(statement):
            edit = removal(source, statement)
        elif names:
            edit = _without_unused_targets(source, statement, live)
        else:
            continue
        if edit:
            return edit
    return None


def removal(source: Source, statement: ast.stmt) -> Edit | None:
    """Cuts out a statement and the comments above it, or leaves `pass` if its block needs it."""
    first, last = source.span(statement)
    start = source.code.rfind("\n", 0, first) + 1
    rest, newline, _ = source.code[last:].partition("\n")
    end = last + len(rest + newline)
    if source.code[start:first].strip() or rest.partition("#")[0].strip():
        return None  # It shares a line with other code.
    parent = source.parent[statement]
    blocks = [getattr(parent, name, None) for name in ("body", "orelse", "finalbody")]
    if [statement] in blocks and not source.text(statement).startswith("elif"):
        return Edit(*source.span(statement), "pass")
    above = re.search(r"(?:^ +#(?!.*EVOLVE-BLOCK).*\n)+\Z", source.code[:start], re.MULTILINE)
    if above and not _has_neighbour_below(source, end):
        start = above.start()
    return Edit(start, end, "")


def _has_neighbour_below(source: Source, end: int) -> bool:
    """Says whether code follows directly, which the comments above may be about as well."""
    line = source.code[end:].partition("\n")[0].strip()
    return bool(line) and not line.startswith("#")


def _defined_by(source: Source, statement: ast.stmt) -> set[str]:
    """Returns the names that a statement binds, if binding them is all that it does."""
    if isinstance(source.parent[statement], ast.ClassDef):
        return set()
    match statement:
        case ast.ImportFrom(module="__future__") | ast.ImportFrom(names=[ast.alias(name="*")]):
            return set()
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return {(alias.asname or alias.name).partition(".")[0] for alias in aliases}
        case ast.FunctionDef(name=name, decorator_list=[]):
            return {name}
        case ast.Assign([target], value) if _is_pure(value):
            return _plain_names(target)
    return set()


def _plain_names(target: ast.expr) -> set[str]:
    parts = target.elts if isinstance(target, ast.Tuple) else [target]
    if not all(isinstance(part, ast.Name) for part in parts):
        return set()
    return {ast.unparse(part) for part in parts}


def _live_names(source: Source, definitions: dict[ast.stmt, set[str]]) -> set[str]:
    """Finds the names that the rest of the program needs. Scopes are not told apart."""
    live = {"Solution"}
    waiting: list[ast.AST] = [source.tree]
    removable = {statement for statement, names in definitions.items() if names}
    unneeded = set(removable)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            live.add(node.id)
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            live.add(node.target.id)
        waiting += [child for child in ast.iter_child_nodes(node) if child not in removable]
        if not waiting:
            needed = {each for each in unneeded if not live.isdisjoint(definitions[each])}
            unneeded -= needed
            waiting += needed
    return live


def _does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.AugAssign(op=ast.Add() | ast.Sub(), value=ast.Constant(0)):
            return True
        case ast.Assign([ast.Name(target)], ast.Name(value)):
            return target == value
        case ast.If(test, [ast.Pass()], []):
            return _is_pure(test)
    return False


def _without_unused_targets(source: Source, statement: ast.stmt, live: set[str]) -> Edit | None:
    """Writes `_` for each name that is unpacked and never read."""
    if _UNUSED in live or not isinstance(statement, ast.Assign):
        return None
    [target] = statement.targets
    if not isinstance(target, ast.Tuple) or _plain_names(target) <= live | {_UNUSED}:
        return None
    names = [name if name in live else _UNUSED for name in map(ast.unparse, target.elts)]
    indent = " " * statement.col_offset
    rest = f" = {source.text(statement.value)}"
    text = ", ".join(names)
    if len(indent + text + rest) > WIDTH:
        lines = textwrap.indent(textwrap.fill(f"{text},", WIDTH - len(indent) - 4), indent + "    ")
        text = f"(\n{lines}\n{indent})"
    return Edit(*source.span(statement), text + rest)


def _is_pure(value: ast.expr) -> bool:
    for node in ast.walk(value):
        if isinstance(node, ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom):
            return False
        if isinstance(node, ast.Call):
            name = ast.unparse(node.func).rpartition(".")[2]
            if name not in _PURE_CALLS or node.keywords:
                return False
    return True
