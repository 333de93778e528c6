"""Maps a program's syntax tree to its text, so that an edit keeps comments and layout."""

import ast
import functools
import itertools
import re
from collections.abc import Iterator

from rsi_engine.files import parsing

Located = ast.expr | ast.stmt
FIXED = re.compile(r"#\s*fixed\b", re.IGNORECASE)


class Source:
    """Holds a parsed program, with each node's parent and its position in the text.

    `editable` lists the expressions and statements in an evolve block and on no `# fixed` line.
    """

    def __init__(self, code: str) -> None:
        self.code = code
        self.tree = parsing.parse(code)
        self._lines = code.split("\n")
        self._line_starts = [0, *itertools.accumulate(len(line) + 1 for line in self._lines)]
        self._editable_spans = parsing.editable_spans(code)
        self._fixed_lines = {n for n, line in enumerate(self._lines, 1) if FIXED.search(line)}
        nodes = ast.walk(self.tree)
        self.parent = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self.editable = sorted(self._editable_nodes(), key=self.span)

    def span(self, node: Located) -> tuple[int, int]:
        """Returns the offsets at which a node's text starts and ends."""
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def text(self, node: Located) -> str:
        """Returns a node as it is written."""
        return self.code[slice(*self.span(node))]

    def replace(self, node: Located, text: str) -> str:
        """Returns the whole program, with this text in place of a node."""
        start, end = self.span(node)
        return self.code[:start] + text + self.code[end:]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yields a node's parent, and so on up to the module."""
        while node in self.parent:
            node = self.parent[node]
            yield node

    def scope(self, node: ast.AST) -> ast.AST:
        """Returns the innermost function, class or module that holds a node."""
        kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Module
        return next(ancestor for ancestor in self.ancestors(node) if isinstance(ancestor, kinds))

    def _offset(self, line: int, utf8_column: int) -> int:
        text = self._lines[line - 1]
        column = utf8_column if text.isascii() else len(text.encode()[:utf8_column].decode())
        return self._line_starts[line - 1] + column

    def _editable_nodes(self) -> Iterator[Located]:
        stack: list[ast.AST] = [self.tree]
        while stack:
            node = stack.pop()
            # Positions inside f-strings are unreliable before Python 3.12.
            if not isinstance(node, ast.JoinedStr | ast.Assert | ast.Raise | ast.pattern):
                stack += ast.iter_child_nodes(node)
            if isinstance(node, Located):
                start, end = self.span(node)
                lines = range(node.lineno, (node.end_lineno or 0) + 1)
                in_block = any(low <= start and end <= high for low, high in self._editable_spans)
                if in_block and self._fixed_lines.isdisjoint(lines):
                    yield node


def is_sum(node: ast.AST) -> bool:
    """Says whether a node is an addition or a subtraction."""
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)


# It is cached, since the same few parents are edited again and again.
source_of = functools.lru_cache(maxsize=64)(Source)
