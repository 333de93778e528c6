"""Finds a program's functions that take no input, and makes one return a given expression."""

import ast
import contextlib
import textwrap

from rsi_engine.files import parsing
from rsi_engine.files.source import FIXED, Source, source_of


def functions_without_input(code: str) -> list[str]:
    """Lists the editable functions that take nothing and return something, the last one first."""
    with contextlib.suppress(parsing.InvalidProgram):
        return [function.name for function in reversed(_suitable(source_of(code)))]
    return []


def returning(code: str, name: str, expression: str) -> str:
    """Replaces a function's body, but for its docstring. The expression may use `np`."""
    source = source_of(code)
    function = [each for each in _suitable(source) if each.name == name][-1]
    has_docstring = ast.get_docstring(function) is not None
    body = function.body[1:] if has_docstring else function.body
    start, _ = source.span(body[0])
    _, end = source.span(body[-1])
    *above, indent = code[:start].split("\n")
    if indent.strip():  # The body is on the line of its `def`.
        above.append(indent.rstrip())
        indent = "    "
    while above and above[-1].lstrip().startswith("#"):
        above.pop()  # A comment on the old body goes with it.
    new_body = f"return {expression}"
    has_numpy = any(ast.unparse(node) == "import numpy as np" for node in source.tree.body)
    if "np." in expression and not has_numpy:
        new_body = f"import numpy as np\n\n{new_body}"
    return "\n".join([*above, textwrap.indent(new_body, indent)]) + code[end:]


def _suitable(source: Source) -> list[ast.FunctionDef]:
    functions = [node for node in source.tree.body if isinstance(node, ast.FunctionDef)]
    return [each for each in functions if _only_returns(each) and _is_editable(each, source)]


def _only_returns(function: ast.FunctionDef) -> bool:
    """Says whether a function takes nothing, has no decorator, and returns something."""
    if function.decorator_list or ast.unparse(function.args):
        return False
    return any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))


def _is_editable(function: ast.FunctionDef, source: Source) -> bool:
    if FIXED.search(source.text(function).partition("\n")[0]):
        return False
    start, end = source.span(function)
    return any(low <= start and end <= high for low, high in parsing.editable_spans(source.code))
