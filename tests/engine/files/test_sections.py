"""Checks that working on a long program section by section gives what the whole would."""

import ast
import random

from hypothesis import given
from hypothesis import strategies as st

from rsi_engine.files import parsing
from rsi_engine.files.sections import sections
from rsi_engine.proposing.operators.mutate import mutated_program

PADDING = f"# {'x' * 10_000}\n"
PIECES = [
    "def f(x):\n    return 1.5 * x + 2.5\n\n",
    "class A:\n    k = 2.0\n\n",
    "@cache\n\ndef g(): ...\n\n",
    'TEXT = """\n\ndef a():\n    return 1.0\n\ndef b():\n    return 2.0\n\ndef c(): 3.0\n"""\n\n',
    "if 1:\n    pass\n\n",
    "# evolve-block-start is only mentioned é\n".replace("# ", "x = 1  # "),
]
PROGRAMS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=25).map("".join)


@given(PROGRAMS)
def test_a_fingerprint_is_that_of_the_whole_tree(body):
    code = PADDING + body
    assert "".join(sections(code)) == code
    assert parsing.fingerprint(code, is_policy=False) == parsing.digest(ast.dump(ast.parse(code)))


@given(PROGRAMS, PROGRAMS, PROGRAMS, st.integers(0, 99))
def test_a_mutation_changes_nothing_frozen_and_names_its_line(before, block, after, seed):
    code = f"{PADDING}{before}# EVOLVE-BLOCK-START\n{block}# EVOLVE-BLOCK-END\n\n{after}"
    if (child := mutated_program(code, random.Random(seed))) and child.code != code:
        assert parsing.frozen_parts(child.code) == parsing.frozen_parts(code)
        pairs = enumerate(zip(code.split("\n"), child.code.split("\n"), strict=False), 1)
        assert child.description.endswith(f"line {next(n for n, (a, b) in pairs if a != b)}")
