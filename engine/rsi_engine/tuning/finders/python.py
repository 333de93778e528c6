"""Finds the named values in Python: variables, arguments, defaults, options and dicts' values."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from rsi_engine.files.source import Source
from rsi_engine.tuning.finders.declarations import (
    Declaration,
    Declarations,
    is_enum,
    is_literal,
    last_name,
)
from rsi_engine.tuning.finders.names import is_measuring_call, is_measuring_section
from rsi_engine.tuning.parameters import MAX_LIST_LENGTH, USUAL_LIST_LENGTH, Parameter

_OPTIONS = ("add_argument", "add_option", "option", "argument")
_FIELDS = ("field", "Field", "Option", "Argument")  # Each holds the default of what it is given to.
_TABLES = ("dict", "config", "namespace")  # A call whose name ends so is a section of settings.
_SWITCHES = {"store_true": False, "store_false": True}  # The default that each action implies.


class _Position(NamedTuple):
    """Says what a node is inside, and what it is called if it is a value with a name."""

    scope: tuple[str, ...] = ()
    name: str = ""
    declaration: Declaration = Declaration()
    flags: tuple[str, ...] = ()
    is_measuring: bool = False
    is_unlikely: bool = False
    is_in_function: bool = False

    def named(self, name: str, declaration: Declaration | None = None) -> "_Position":
        return self._replace(name=name, declaration=declaration or Declaration(), flags=())

    def inside(self, name: str, *, is_section: bool = True) -> "_Position":
        is_measuring = is_section and is_measuring_section(name) and "train" not in name.lower()
        scope = (*self.scope, name) if name and name != "__init__" else self.scope
        return self.named("")._replace(scope=scope, is_measuring=self.is_measuring or is_measuring)


_Children = Iterator[tuple[ast.AST, _Position]]


def in_python(text: str) -> list[Parameter]:
    """Finds the named values. Raises `InvalidProgram` if the text is not Python."""
    source = Source(re.sub(r"\r(?!\n)", "\n", text))  # Python ends a line at a lone \r too.
    return _Finder(source).find()


class _Finder:
    """Walks down a module, and hands each value the name that it is given."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._declarations = Declarations(source.tree)
        sums = (node for node in source.parent if isinstance(node, ast.AugAssign))
        self._counters = {_name_of_target(node.target) for node in sums}
        self._found: list[Parameter] = []

    def find(self) -> list[Parameter]:
        stack: list[tuple[ast.AST, _Position]] = [(self._source.tree, _Position())]
        while stack:
            node, at = stack.pop()
            if at.name and isinstance(node, ast.expr):
                self._note_if_value(node, at)
            stack += self._children(node, at)
        return self._found

    def _note_if_value(self, node: ast.expr, at: _Position) -> None:
        match node:
            case ast.Attribute(ast.Name(enum), member) if enum in self._declarations.enums:
                parameter = self._parameter(node, at)._replace(
                    value=member,
                    declared=self._declarations.enums[enum],
                    template=f"{enum}.{{}}",
                    is_member=True,
                )
                self._found.append(parameter)
            case _ if is_literal(node):
                parameter = self._parameter(node, at)._replace(value=ast.literal_eval(node))
                self._found.append(parameter)

    def _parameter(self, node: ast.expr, at: _Position) -> Parameter:
        start, end = self._source.span(node)
        return Parameter(
            ".".join([*at.scope, at.name]),
            start,
            end,
            value=None,
            syntax="python",
            number_type=at.declaration.number_type,
            declared=at.declaration.domain,
            flags=at.flags,
            is_measuring=at.is_measuring,
            is_unlikely=at.is_unlikely,
        )

    def _children(self, node: ast.AST, at: _Position) -> _Children:
        match node:
            # Positions inside f-strings are unreliable before Python 3.12.
            case ast.JoinedStr() | ast.Assert() | ast.Raise() | ast.pattern():
                pass
            case ast.ClassDef() if is_enum(node):
                pass
            case ast.ClassDef():
                inside = at.inside(node.name)._replace(is_in_function=False)
                yield from ((statement, inside) for statement in node.body)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield from self._in_function(node, at.inside(node.name))
            case ast.Assign([target], value):
                yield from self._assigned(target, value, at, None)
            case ast.AnnAssign(target, annotation, ast.expr() as value):
                yield from self._assigned(target, value, at, annotation)
            case ast.Call():
                yield from self._in_call(node, at)
            case ast.Dict(keys, values):
                inside = at.inside(at.name)
                for key, value in zip(keys, values, strict=True):
                    yield value, inside.named(_text_in(key))
            case ast.Tuple(items) | ast.List(items) if at.name and len(items) <= MAX_LIST_LENGTH:
                is_unlikely = at.is_unlikely or len(items) > USUAL_LIST_LENGTH
                for index, item in enumerate(items):
                    yield item, at._replace(name=f"{at.name}[{index}]", is_unlikely=is_unlikely)
            case _:
                unnamed = at.named("")
                yield from ((child, unnamed) for child in ast.iter_child_nodes(node))

    def _in_function(
        self, function: ast.FunctionDef | ast.AsyncFunctionDef, at: _Position
    ) -> _Children:
        yield from ((decorator, at) for decorator in function.decorator_list)
        arguments = function.args
        names = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
        defaults = [*arguments.defaults, *arguments.kw_defaults]
        # The defaults belong to the last of the names.
        for argument, default in zip(reversed(names), reversed(defaults), strict=False):
            if default:
                declaration = self._declarations.of_annotation(argument.annotation)
                yield default, at.named(argument.arg, declaration)
        body = at._replace(is_in_function=True)
        yield from ((statement, body) for statement in function.body)

    def _assigned(
        self, target: ast.expr, value: ast.expr, at: _Position, annotation: ast.expr | None
    ) -> _Children:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for each_target, each_value in zip(target.elts, value.elts, strict=False):
                yield from self._assigned(each_target, each_value, at, None)
            return
        name = _name_of_target(target)
        is_local_zero = at.is_in_function and isinstance(value, ast.Constant) and value.value == 0
        is_unlikely = is_literal(value) and (is_local_zero or name in self._counters)
        named = at.named(name, self._declarations.of_annotation(annotation))
        yield value, named._replace(is_unlikely=is_unlikely)

    def _in_call(self, call: ast.Call, at: _Position) -> _Children:
        function = last_name(call.func)
        keywords = {each.arg: each.value for each in call.keywords}
        if function in _OPTIONS and call.args and _text_in(call.args[0]):
            yield from self._in_option(call, keywords, at)
            return
        if function in _FIELDS:
            yield from ((default, at) for default in _defaults_of_field(call, keywords))
            return
        inside = at.inside(at.name, is_section=function.lower().endswith(_TABLES))
        yield call.func, inside
        for argument in call.args:
            is_rate = function.startswith("Dropout") and argument is call.args[0]
            yield argument, inside.named("dropout" if is_rate else "")
        if function != "dict":
            inside = inside.inside(function, is_section=False)
        is_measuring = is_measuring_call(_dotted(call.func))
        for name, value in keywords.items():
            named = inside.named(name or "")
            if is_measuring and not isinstance(value, ast.Call):
                named = named._replace(is_measuring=True, is_unlikely=True)
            yield value, named

    def _in_option(
        self, call: ast.Call, keywords: dict[str | None, ast.expr], at: _Position
    ) -> _Children:
        """Names the default of an argparse or click option by its longest flag."""
        flags = tuple(flag for each in call.args for flag in _text_in(each).split("/"))
        name = max((_text_in(each).split("/")[0].lstrip("-") for each in call.args), key=len)
        at = at.named(name, self._declarations.of_option(keywords))._replace(flags=flags)
        if "default" in keywords:
            yield keywords["default"], at
            return
        for keyword in call.keywords:
            action = _text_in(keyword.value)
            if keyword.arg == "is_flag" or (keyword.arg == "action" and action in _SWITCHES):
                self._note_switch(keyword, at, default=_SWITCHES.get(action, False))

    def _note_switch(self, keyword: ast.keyword, at: _Position, *, default: bool) -> None:
        """Notes a switch that has no `default=`, which is then written after this keyword."""
        # The keyword's own end lies beyond any brackets around its value.
        parameter = self._parameter(ast.copy_location(ast.Constant(default), keyword), at)
        self._found.append(
            parameter._replace(start=parameter.end, value=default, template=", default={}")
        )


def _defaults_of_field(call: ast.Call, keywords: dict[str | None, ast.expr]) -> list[ast.expr]:
    if "default" in keywords:
        return [keywords["default"]]
    factory = keywords.get("default_factory")
    if isinstance(factory, ast.Lambda):
        return [factory.body]
    return call.args[:1]


def _name_of_target(target: ast.expr) -> str:
    if isinstance(target, ast.Subscript):
        key = _text_in(target.slice)
        return key and f"{_name_of_target(target.value)}.{key}".lstrip(".")
    return _dotted(target).removeprefix("self.")


def _dotted(node: ast.expr) -> str:
    """Returns the names at the end of an expression such as `a.b().c.d`, joined by dots."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        names.append(node.id)
    return ".".join(reversed(names))


def _text_in(node: ast.expr | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
