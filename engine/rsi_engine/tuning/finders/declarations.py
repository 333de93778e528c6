"""Reads what Python source declares about a value: its type, and the values that it accepts."""

import ast
from typing import NamedTuple

from rsi_engine.config.space import Choices, Domain, Range, Value, as_number

_NUMBER_TYPES: dict[str, type[int] | type[float]] = {
    "int": int,
    "INT": int,
    "IntRange": int,
    "float": float,
    "FLOAT": float,
    "FloatRange": float,
}
_WRAPPERS = ("Optional", "Annotated", "Final", "ClassVar")


class Declaration(NamedTuple):
    """Holds what is declared about one value. Either part may be unknown."""

    number_type: type[int] | type[float] | None = None
    domain: Domain | None = None


class Declarations:
    """Knows a module's enums and constants, by which its declarations may be written."""

    def __init__(self, module: ast.Module) -> None:
        self.enums: dict[str, Choices] = {}
        self._constants: dict[str, ast.expr] = {}
        for statement in module.body:
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    self._constants[name] = value
                case ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value):
                    self._constants[name] = value
                case ast.ClassDef() if is_enum(statement):
                    self.enums[statement.name] = Choices(_members(statement))

    def of_annotation(self, annotation: ast.expr | None) -> Declaration:
        """Reads a type such as `float`, `int | None` or `Literal["a", "b"]`."""
        match self._resolved(_unwrapped(annotation)):
            case ast.Name(name):
                return Declaration(_NUMBER_TYPES.get(name))
            case ast.Subscript(kind, inside) if last_name(kind) == "Literal":
                return Declaration(domain=self._choices(inside))
        return Declaration()

    def of_option(self, keywords: dict[str | None, ast.expr]) -> Declaration:
        """Reads the `type=` and `choices=` of argparse or click."""
        kind = keywords.get("type")
        type_name = last_name(kind.func if isinstance(kind, ast.Call) else kind)
        number_type = _NUMBER_TYPES.get(type_name)
        match kind:
            case ast.Call(function, [choices, *_]) if last_name(function) == "Choice":
                return Declaration(domain=self._choices(choices))
            case ast.Call(args=[low, high]) if number_type:
                return Declaration(number_type, _range(low, high, number_type))
        return Declaration(number_type, self._choices(keywords.get("choices")))

    def _choices(self, node: ast.expr | None) -> Domain | None:
        match self._resolved(node):
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return _listed(items)
            case ast.Dict(keys):
                return _listed([key for key in keys if key])
            case ast.Call(ast.Name("range"), [ast.Constant(int(low)), ast.Constant(int(stop))]):
                return Range(low, stop - 1) if low < stop - 1 else None
        return None

    def _resolved(self, node: ast.expr | None) -> ast.expr | None:
        if isinstance(node, ast.Name):
            return self._constants.get(node.id, node)
        return node


def is_enum(definition: ast.ClassDef) -> bool:
    """Says whether a class is an enum."""
    return any(last_name(base).endswith("Enum") for base in definition.bases)


def last_name(node: ast.expr | None) -> str:
    """Returns the `c` of `a.b.c`, or nothing if the node is no name."""
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def is_literal(node: ast.AST) -> bool:
    """Says whether a node is a number with any sign, a string, a boolean or None."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        node = node.operand
        if not isinstance(node, ast.Constant) or type(node.value) not in (int, float):
            return False
    if not isinstance(node, ast.Constant):
        return False
    if isinstance(node.value, int):
        return node.value.bit_length() <= 64  # No float may hold a longer one.
    return node.value is None or isinstance(node.value, float | str)


def _unwrapped(annotation: ast.expr | None) -> ast.expr | None:
    """Returns the `float` of `Optional[float]` and the like."""
    match annotation:
        case ast.Subscript(kind, ast.Tuple([inside, *_]) | inside) if last_name(kind) in _WRAPPERS:
            return _unwrapped(inside)
        case ast.BinOp(inside, ast.BitOr(), ast.Constant(None)):
            return _unwrapped(inside)
    return annotation


def _members(enum: ast.ClassDef) -> tuple[Value, ...]:
    assignments = (each for each in enum.body if isinstance(each, ast.Assign))
    names = (last_name(each.targets[0]) for each in assignments)
    return tuple(name for name in names if name and not name.startswith("_"))


def _listed(items: list[ast.expr]) -> Choices | None:
    if not items or not all(map(is_literal, items)):
        return None
    values: list[Value] = [ast.literal_eval(item) for item in items]
    choices = Choices(tuple(dict.fromkeys(values)))
    if choices.is_ordered:
        return Choices(tuple(sorted(choices.values, key=lambda value: as_number(value) or 0.0)))
    return choices


def _range(low: ast.expr, high: ast.expr, number_type: type[int] | type[float]) -> Range | None:
    if not (is_literal(low) and is_literal(high)):
        return None
    first = as_number(ast.literal_eval(low))
    last = as_number(ast.literal_eval(high))
    if first is None or last is None or not -1e18 < first < last < 1e18:
        return None
    return Range(number_type(first), number_type(last))
