"""Finds out which statements of the changed files run, by compiling a probe in before each.

Unlike tracing, this hardly slows the code, and it works in threads and in forked processes.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import mmap
import re
import types
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from typing import Any, NamedTuple

from ..common.repository import Repository

_HITS = "__rsi_hits__"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPILER = re.compile(r"jit|vectorize|cfunc|stencil|kernel|\bcompile\b|\bscript\b|numba|overload")
_TYPE_TESTS = {"isinstance", "hasattr", "callable", "type", "issubdtype", "issparse"}
_TYPE_ATTRIBUTES = {"dtype", "ndim", "flags"}
_TRIVIAL = (ast.Return, ast.Continue, ast.Break, ast.Pass)


class Probe(NamedTuple):
    """Stands before one statement, or in the missing `else` of an `if`."""

    path: str
    lines: list[int]  # Those of the statement's own lines that the other version lacks.
    function: str
    role: str  # `handler`, `raise`, `early exit` or `code`.
    fallback: int | None  # The first probe of the added fallback that it is in, if it is in one.
    is_changed: bool  # Whether its function is changed.
    is_near_change: bool  # Whether its function is changed, or is used by one that is.
    catches_anything: bool  # Whether it is in an `except` that names no particular exception.


class ChangedFile:
    """Holds one changed file's syntax tree, and the functions that the change bears on."""

    def __init__(self, path: str, source: bytes, change: dict[str, list[int]]) -> None:
        self.path = path
        self.tree = ast.parse(source)
        self.lines = set(change["lines"])
        self.touched = self._touched(set(change["near"]))
        self.near = self._with_what_they_use(self.touched)

    def _touched(self, near: set[int]) -> list[ast.AST]:
        """Returns the changed definitions, and the functions that use a changed global."""
        definitions = list(_definitions(self.tree))
        touched = [each for each in definitions if not near.isdisjoint(_span(each))]
        assigned = [each for each in touched if not isinstance(each, _FUNCTIONS)]
        names = {name for each in assigned for name in _names_bound(each)}
        users = [each for each in definitions if each not in touched and names & names_used(each)]
        return [*touched, *users]

    def _with_what_they_use(self, nodes: list[ast.AST]) -> list[ast.AST]:
        for _ in range(2):
            used = {name for node in nodes for name in names_used(node)}
            others = [each for each in _definitions(self.tree) if each not in nodes]
            nodes = [*nodes, *(each for each in others if used & _names_bound(each))]
        return nodes


class Probes:
    """Holds the probes of all the changed files. Numbers are the same in every process."""

    def __init__(self, repository: Repository, changes: dict[str, dict[str, list[int]]]) -> None:
        self.all: list[Probe] = []
        self.files: dict[str, ChangedFile] = {}
        self._repository = repository
        self._trees: dict[str, ast.Module] = {}
        for path, change in sorted(changes.items()):
            try:
                source = (repository.root / path).read_bytes()
                self.files[path] = ChangedFile(path, source, change)
            except (OSError, SyntaxError, ValueError):
                continue
            self._trees[path] = _Inserter(self.files[path], self.all).probed(ast.parse(source))
        self._hits = mmap.mmap(-1, len(self.all) + 1)
        self.changed = [number for number, probe in enumerate(self.all) if probe.lines]

    def install(self) -> None:
        """Makes every later import of a changed file use the probed code."""
        setattr(builtins, _HITS, self._hits)
        get_code = SourceFileLoader.get_code

        def get_probed_code(loader: SourceFileLoader, name: str) -> types.CodeType | None:
            tree = self.tree_of(self._repository.path_of(str(loader.path)))
            if tree is None:
                return get_code(loader, name)
            return compile(tree, loader.path, "exec", dont_inherit=True)

        SourceFileLoader.get_code = get_probed_code  # type: ignore[assignment, method-assign]

    def tree_of(self, path: str | None) -> ast.Module | None:
        """Returns a changed file's code with its probes."""
        return self._trees.get(path or "")

    def reset(self) -> None:
        """Forgets what has run."""
        self._hits[:] = bytes(len(self._hits))

    @contextlib.contextmanager
    def unheeded(self) -> Iterator[None]:
        """Forgets what runs inside the block."""
        before = self._hits[:]
        yield
        self._hits[:] = before

    def hits(self) -> list[int]:
        """Returns the numbers of the probes that have run."""
        return [found.start() for found in re.finditer(b"\x01", self._hits[:])]

    def changed_hits(self) -> list[int]:
        """Returns the numbers of the probes on changed lines that have run."""
        return [number for number in self.changed if self._hits[number]]


class _Place(NamedTuple):
    function: str = ""
    is_changed: bool = False
    is_near_change: bool = False
    is_in_handler: bool = False
    catches_anything: bool = False
    fallback: int | None = None
    is_conditional: bool = False  # Whether added code decides if what is here gets defined at all.


class _Inserter:
    def __init__(self, file: ChangedFile, probes: list[Probe]) -> None:
        self._file = file
        self._probes = probes
        self._touched = {_span(node).start for node in file.touched}
        self._near = {_span(node).start for node in file.near}
        self._compiled = _compiled_functions(file.tree)
        self._optional = _optional_names(file.tree)

    def probed(self, tree: ast.Module) -> ast.Module:
        tree.body = self._block(tree.body, _Place())
        return ast.fix_missing_locations(tree)

    def _block(self, body: list[ast.stmt], place: _Place, *, is_branch: bool = False) -> Any:
        role = _role(body, place, is_branch)
        probed = []
        for statement in body:
            # Only what a function does is probed. The rest runs as the file is imported.
            if place.function and not _does_nothing(statement):
                lines = sorted(self._file.lines.intersection(_own_lines(statement)))
                own_role = "raise" if isinstance(statement, ast.Raise) and role == "code" else role
                probed.append(self._probe(statement, lines, own_role, place))
            self._descend(statement, place)
            probed.append(statement)
            if place.function and self._chooses_fallback(statement) and _leaves(statement):
                place = place._replace(fallback=len(self._probes))  # The rest is its `else`.
        return probed

    def _descend(self, node: Any, place: _Place) -> None:
        if isinstance(node, _FUNCTIONS):
            if node.name not in self._compiled:
                first = _span(node).start
                is_changed = place.is_changed or first in self._touched
                is_near = place.is_near_change or first in self._near
                fallback = len(self._probes) if place.is_conditional else place.fallback
                inside = _Place(node.name, is_changed, is_near, fallback=fallback)
                node.body = self._block(node.body, inside)
            return
        is_added = node.lineno in self._file.lines
        if is_added and not place.function and isinstance(node, (ast.If, ast.Try)):
            place = place._replace(is_conditional=True)
        has_fallback = self._chooses_fallback(node)
        for field in ("body", "orelse", "finalbody"):
            if getattr(node, field, None):
                inside = place
                if has_fallback and place.function:
                    inside = place._replace(fallback=len(self._probes))
                block = self._block(
                    getattr(node, field), inside, is_branch=isinstance(node, ast.If)
                )
                setattr(node, field, block)
        if isinstance(node, ast.If) and not node.orelse and place.function:
            node.orelse = [self._probe(node, [], "code", place)]
        for case in getattr(node, "cases", ()):
            case.body = self._block(case.body, place, is_branch=True)
        for handler in getattr(node, "handlers", ()):
            caught = "Exception" if handler.type is None else ast.unparse(handler.type)
            is_broad = caught in ("Exception", "BaseException")
            inside = place._replace(is_in_handler=True, catches_anything=is_broad)
            handler.body = self._block(handler.body, inside)

    def _chooses_fallback(self, node: ast.stmt) -> bool:
        """Says whether an added `if` asks only for a value's type, or for what is installed."""
        is_added = node.lineno in self._file.lines
        return is_added and isinstance(node, ast.If) and _asks_for_kind(node.test, self._optional)

    def _probe(self, before: ast.stmt, lines: list[int], role: str, place: _Place) -> ast.stmt:
        statement = ast.parse(f"{_HITS}[{len(self._probes)}] = 1").body[0]
        for node in ast.walk(statement):
            ast.copy_location(node, before)
        facts = place.fallback, place.is_changed, place.is_near_change, place.catches_anything
        self._probes.append(Probe(self._file.path, lines, place.function, role, *facts))
        return statement


def names_used(node: ast.AST) -> set[str]:
    """Returns the names and attributes that some code mentions."""
    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    return names | {each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute)}


def _role(body: list[ast.stmt], place: _Place, is_branch: bool) -> str:
    if place.is_in_handler:
        return "handler"
    if is_branch and isinstance(body[-1], ast.Raise):
        return "raise"
    if is_branch and len(body) == 1 and _is_trivial(body[0]):
        return "early exit"
    return "code"


def _asks_for_kind(test: ast.expr, optional: set[str]) -> bool:
    if isinstance(test, ast.BoolOp):
        return all(_asks_for_kind(each, optional) for each in test.values)
    if isinstance(test, ast.UnaryOp):
        return _asks_for_kind(test.operand, optional)
    if isinstance(test, ast.Compare):
        return _asks_for_kind(test.left, optional)
    if isinstance(test, ast.Call):
        return ast.unparse(test.func).rpartition(".")[2] in _TYPE_TESTS
    if isinstance(test, ast.Name):
        return test.id in optional
    is_lookup = isinstance(test, (ast.Attribute, ast.Subscript))
    return is_lookup and not _TYPE_ATTRIBUTES.isdisjoint(names_used(test))


def _optional_names(tree: ast.Module) -> set[str]:
    """Returns the globals that say whether an import has failed."""
    handlers = [each for node in tree.body for each in getattr(node, "handlers", ())]
    names = {name for handler in handlers for name in _names_bound(handler)}
    rebound = (each.names for each in ast.walk(tree) if isinstance(each, ast.Global))
    return names.difference(*rebound)


def _leaves(statement: Any) -> bool:
    return isinstance(statement.body[-1], ast.Return)


def _is_trivial(statement: ast.stmt) -> bool:
    """Says whether a statement only leaves, with nothing but a name or a literal."""
    calls = [each for each in ast.walk(statement) if isinstance(each, (ast.Call, ast.BinOp))]
    return isinstance(statement, _TRIVIAL) and not calls


def _does_nothing(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, (ast.Global, ast.Nonlocal))


def _compiled_functions(tree: ast.Module) -> set[str]:
    """Names the functions that a tool such as Numba compiles, which a probe would break."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, _FUNCTIONS):
            if any(_COMPILER.search(ast.unparse(each)) for each in node.decorator_list):
                names.add(node.name)
        elif isinstance(node, ast.Call) and any(map(_COMPILER.search, names_used(node.func))):
            names |= {name for each in node.args for name in names_used(each)}
    return names


def _definitions(node: Any) -> Iterator[ast.AST]:
    """Yields each function that is inside no other, and each assignment outside them."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (*_FUNCTIONS, ast.Assign, ast.AnnAssign)):
            yield child
        elif not isinstance(child, ast.expr):
            yield from _definitions(child)


def _names_bound(node: ast.AST) -> set[str]:
    if isinstance(node, _FUNCTIONS):
        return {node.name}
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _span(node: Any) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, node.end_lineno + 1)


def _own_lines(statement: Any) -> range:
    """Returns a statement's lines, less those of the statements inside it."""
    if hasattr(statement, "cases"):
        return range(statement.lineno, statement.subject.end_lineno + 1)
    if not hasattr(statement, "body"):
        return _span(statement)
    return range(statement.lineno, max(statement.lineno + 1, statement.body[0].lineno))
