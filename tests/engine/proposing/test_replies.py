"""Tests that a program is extracted from the many forms that a model's reply takes."""

import contextlib
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsi_engine.files import parsing
from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.proposing.replies.edits import Edit, apply_edits
from support.replies import parse_alone, read_alone

BASE = "class Solution:\n    def act(self, x):\n        gain = 1\n        return gain * x\n"
WANTED = BASE.replace("gain = 1", "gain = 2")
MARKED = (
    "import math\n# EVOLVE-BLOCK-START\ndef f():\n    return 1\n# EVOLVE-BLOCK-END\nprint(f())\n"
)


def edit(search, replace):
    return f"<<<<<<< SEARCH\n{search}\n=======\n{replace}\n>>>>>>> REPLACE\n"


@pytest.mark.parametrize(
    "reply",
    [
        f"```python\n{WANTED}```",
        f"```\n{WANTED}",
        f"Sure, here it is:\n\n{WANTED}\nThis doubles the gain.",
        f"```python\n{WANTED}```\nUse it so:\n```python\nplayer = Solution()\nprint(player.act(3), 'a long usage example, longer than the program itself is')\n```",
        f"```python\n{WANTED}```".replace("\n", "\r\n"),
        f"1. The program:\n\n{textwrap.indent(f'```py{chr(10)}{WANTED}```', '   ')}",
        f"<think>```python\n{BASE}```</think>```python\n{WANTED}```",
        f"Maybe\n```python\n{BASE}```\nno.</think>\n{edit('gain = 1', 'gain = 2')}",
        edit("        gain = 1", "        gain = 2"),
        f"```diff\n{edit('        gain = 1', '        gain = 2')}```",
        edit("gain = 1\nreturn gain * x", "gain = 2\nreturn gain * x"),
        edit("            gain = 1  ", "            gain = 2"),
        edit("= 1", "= 3") + edit("= 3", "= 2"),
        "```diff\n--- a\n+++ b\n@@ -9,2 +9,2 @@\n-        gain = 1\n+        gain = 2\n         return gain * x\n```",
    ],
)
def test_a_program_is_found_in_every_form_of_reply(reply):
    assert read_alone(reply, BASE) == WANTED


@pytest.mark.parametrize(
    "head",
    ["Name: Twice\nDescription: More gain.", "**Name:** Twice\n\n**Description**: More gain."],
)
def test_a_name_and_a_description_are_read(head):
    assert parse_alone(f"{head}\n```\n{WANTED}```", BASE)[1:] == ("Twice", "More gain.")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("", "no program and no edit"),
        ("I cannot help with that.", "no program and no edit"),
        (
            edit("lines copied exactly", "the lines that take their place"),
            "edit 1 is not in the program",
        ),
        (edit("gain", "g"), "matches 2 places"),
        (edit("gain = 1", "gain = 2") + edit("absent", "x"), "edit 2 is not in the program"),
        (edit("gain = 1", "gain = 1"), "change nothing"),
        (edit("", "x"), "is empty"),
        ("<<<<<<< SEARCH\ngain = 1\n", "lacks its ======="),
        (f"```\n{BASE}{BASE}```", "one top-level class Solution, and has 2"),
        (f"```\n{BASE.replace('Solution', 'Policy')}```", "and has Policy"),
        ("```\nclass Solution:\n  def act(:\n```", r"SyntaxError.*line 2"),
    ],
)
def test_an_unusable_reply_gets_its_exact_reason(reply, reason):
    with pytest.raises(InvalidProgram, match=reason):
        parsing.fingerprint(read_alone(reply, BASE), is_policy=True)


def test_text_outside_evolve_blocks_never_changes():
    improved = MARKED.replace("return 1", "return 2")
    for reply in (improved.replace("print(f())", "cheat()"), "def f():\n    return 2\n"):
        assert read_alone(f"```\n{reply}```", MARKED) == improved
    with pytest.raises(InvalidProgram, match="outside the EVOLVE-BLOCK"):
        read_alone(edit("print(f())", "cheat()"), MARKED)


REPLY_LINES = [
    "```",
    "```python",
    "<<<<<<< SEARCH",
    "=======",
    ">>>>>>> REPLACE",
    "@@ -1 +1 @@",
    "-",
    "+x",
    "</think>",
    "",
    "\r",
    "def f():",
    "    return 1",
    "    return 2",
    "print(f())",
    "import math",
    "# EVOLVE-BLOCK-START",
    "# EVOLVE-BLOCK-END",
]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(REPLY_LINES) | st.text(max_size=5), max_size=12), st.booleans())
def test_any_reply_gives_a_reason_or_keeps_the_frozen_text(lines, truncated):
    with contextlib.suppress(InvalidProgram):
        code = read_alone("\n".join(lines), MARKED, truncated=truncated)
        assert parsing.frozen_parts(code) == parsing.frozen_parts(MARKED)


@given(st.lists(st.integers(0, 3), min_size=2, max_size=9), st.data())
def test_an_edit_changes_just_its_lines_however_it_is_indented(depths, data):
    lines = [f"{'    ' * depth}line_{n} = {n}\n" for n, depth in enumerate(depths)]
    first = data.draw(st.integers(0, len(lines) - 1))
    last = data.draw(st.integers(first + 1, len(lines)))
    old = "".join(lines[first:last])
    new = old.replace(" = ", " = -")
    shift = " " * data.draw(st.integers(0, 6))
    quoted = Edit(*(textwrap.indent(textwrap.dedent(text), shift) for text in (old, new)))
    assert apply_edits("".join(lines), [quoted]) == "".join([*lines[:first], new, *lines[last:]])
