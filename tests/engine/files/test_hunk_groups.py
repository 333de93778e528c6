"""Checks that trimming never parts hunks that need each other, whatever the tests cover."""

import pytest

from rsi_engine.files.hunk_groups import linked_groups
from rsi_engine.files.patches import make_patch

GAP = "\n" * 10
PADDING = "    pass\n" * 9


@pytest.mark.parametrize(
    ("first", "second", "are_linked"),
    [
        (("def cost():\n", "def cost(n):\n"), ("print(cost())\n", "print(cost(1))\n"), True),
        (("int cost(void) {\n", "int cost(int n) {\n"), ("  cost();\n", "  cost(1);\n"), True),
        (("pub fn old() {\n", "pub fn new() {\n"), ("    a::old();\n", "    a::new();\n"), True),
        (("LIMIT = 1\n", "MAX = 1\n"), ("f(a.LIMIT)\n", "f(a.MAX)\n"), True),
        (
            (f"def ids():\n{PADDING}    return []\n", f"def ids():\n{PADDING}    return set()\n"),
            ("ids()[0]\n", "min(ids())\n"),
            True,
        ),
        (("COST = 10\n", "COST = 4\n"), ("COST = 20\n", "COST = 5\n"), False),
        (
            ("def f():\n    total = 1\n", "def f():\n    n = 1\n"),
            ("def g():\n    n = 2\n", "def g():\n    n = 3\n"),
            False,
        ),
    ],
)
def test_changes_in_two_files(first, second, are_linked):
    before, after = ({"a": first[side], "b": second[side]} for side in (0, 1))
    assert len(linked_groups(make_patch(before.get, after))) == 2 - are_linked


def test_an_import_stays_with_its_use_and_a_spare_constant_does_not():
    before = f"import os\n{GAP}A = 1\n{GAP}def rare():\n    return 1\n"
    after = f"import os, re\n{GAP}A = 1\nSPARE = 2\n{GAP}def rare():\n    return re.I\n"
    groups = linked_groups(make_patch(lambda _: before, {"a.py": after}))
    assert [[hunk.start for hunk in group] for group in groups] == [[0, 23], [12]]


def test_a_new_package_stays_with_the_code_that_imports_it():
    after = {
        "a.py": "from fast.core import f\n",
        "fast/__init__.py": "\n",
        "fast/core.py": "f = 1\n",
    }
    assert len(linked_groups(make_patch({"a.py": "f = 1\n"}.get, after))) == 1
