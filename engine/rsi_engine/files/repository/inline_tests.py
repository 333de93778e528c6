"""Finds the tests that stand inside a source file: doctests, and Rust's tests and examples."""

import ast
import doctest
import re
from collections import Counter

from rsi_engine.files.parsing import InvalidProgram, parse

_RUST_TESTS = re.compile(
    r"(?ms)^([ \t]*)#\[(?:cfg\(test\)|test|bench)\]"
    r"(?:[^\n/]*|.*?^\1(?:[^\s/][^\n]*?)?)[;}][ \t]*(?://[^\n]*)?$"
)
_RUST_EXAMPLE = re.compile(r"(?ms)^[ \t]*//[/!] ?```.*?^[ \t]*//[/!] ?```")
_Documented = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def keeps_tests(path: str, before: str, after: str, *, may_add: bool = False) -> bool:
    """Says whether a file's new text still has the tests of its old one. Examples may be added.

    With `may_add`, Rust's own tests may gain lines too.
    """
    if path.endswith(".py"):
        new = _doctests(after) if ">>>" in before else None
        return new is None or not (_doctests(before) or Counter()) - new
    if not path.endswith(".rs"):
        return True
    if _found(_RUST_EXAMPLE, before) - _found(_RUST_EXAMPLE, after):
        return False
    if may_add:
        return not _lines_of_rust_tests(before) - _lines_of_rust_tests(after)
    return _found(_RUST_TESTS, before) == _found(_RUST_TESTS, after)


def _found(pattern: re.Pattern[str], text: str) -> Counter[str]:
    return Counter(found[0] for found in pattern.finditer(text))


def _lines_of_rust_tests(text: str) -> Counter[str]:
    tests = _found(_RUST_TESTS, text).elements()
    return Counter(line.strip() for test in tests for line in test.splitlines() if line.strip())


def _doctests(text: str) -> Counter[tuple[str, str]] | None:
    """Returns each example's code and expected output, or None if the file cannot be parsed."""
    try:
        tree = parse(text)
    except InvalidProgram:
        return None
    examples = Counter[tuple[str, str]]()
    for node in ast.walk(tree):
        docstring = ast.get_docstring(node) if isinstance(node, _Documented) else None
        try:
            parsed = doctest.DocTestParser().get_examples(docstring or "")
        except ValueError:  # doctest itself could not run it.
            continue
        examples.update((each.source, each.want) for each in parsed)
    return examples
