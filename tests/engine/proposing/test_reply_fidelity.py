"""Tests that a reply gives the program that its writer meant or goes to repair, whatever it holds."""

import contextlib
import re
import textwrap
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.files.patches import make_patch
from rsi_engine.proposing.replies.edits import InvalidReply
from support.replies import changed_by, parse_alone, read_alone, read_in_repository

# Each suffix has a fence tag, and a program with places for quoted text and for a version.
LANGUAGES = {
    "py": ("python", 'NOTE = """\n%s"""\n\n\ndef size():\n    return %d\n'),
    "cpp": ("c++", 'auto note = R"(\n%s)";\nint size() { return %d; }\n'),
    "rs": ("rust", 'const NOTE: &str = r#"\n%s"#;\nfn size() -> u8 { %d }\n'),
    "js": ("javascript", "/*\n%s*/\nfunction size() { return %d; }\n"),
    "sh": ("bash", "cat <<'END'\n%sEND\necho %d\n"),
    "jl": ("julia", 'note = """\n%s"""\nfunction size() %d end\n'),
    "md": ("markdown", "# Guide\n%sWrite %d words.\n"),
    "txt": ("text", "Be brief.\n%sGive %d reasons.\n"),
}
MARKUP = [
    "plain words",
    "",
    "```json\n[1]\n```",
    "```\nbare\n```",
    "  ```\n  deeper\n  ```",
    "````\n```py\nx\n```\n````",
    "~~~\ntilde\n~~~",
    "Usage\n=====",
    "Summary\n=======",
    "<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> topic",
    "<<<<<<< SEARCH\nold\n=======\nnew\n>>>>>>> REPLACE",
    "</think>",
    "<think>aloud</think>",
    "<name>Inner</name>",
    "@@ -1 +1 @@\n-a\n+b",
    "DELETE: other.py",
]
LONE_MARKUP = ["```", "```sql", "=======", "<<<<<<< SEARCH", ">>>>>>> REPLACE"]
LEADS = ["", "Here it is.\n\n", "<think>Perhaps\n```\nno\n```\n</think>\n", "Hm.\n</think>\n\n"]
TAILS = ["", "\nThat is all.", f"\nRun it with:\n```console\n$ make {'all ' * 80}\n```"]
BARE_TAIL = f"\nThe output:\n```\n{'42 ' * 99}\n```"


def quoted(pieces):
    lists = st.lists(st.sampled_from(pieces), max_size=4)
    return lists.map(lambda lines: "".join(f"{line}\n" for line in lines))


def edit(search, replace):
    return f"<<<<<<< SEARCH\n{search}=======\n{replace}>>>>>>> REPLACE\n"


@st.composite
def replies(draw, pieces, forms, tails):
    """Draws a reader, the arguments for it, and the program that the reply means."""
    suffix = draw(st.sampled_from(list(LANGUAGES)))
    tag, template = LANGUAGES[suffix]
    before, after = f"Old top.\n{draw(quoted(pieces))}", f"New top.\n{draw(quoted(pieces))}"
    before, after = f"{before}Old end.\n", f"{after}New end.\n"
    old, new = template % (before, 1), template % (after, 1)
    long = "`" * max([4, *(len(run) + 1 for run in re.findall("`+", old + new))])
    diff = make_patch(lambda _: old, {f"main.{suffix}": new})
    body = {
        "long": f"{long}{tag}\n{new}{long}\n",
        "listed": textwrap.indent(f"{long}{tag}\n{new}{long}\n", "   "),
        "short": f"```{tag}\n{new}```\n",
        "bare": f"```\n{new}```\n",
        "edit": edit(before, after),
        "fenced edit": f"```{tag}\n{edit(before, after)}```\n",
        "fenced halves": edit(f"```{tag}\n{before}```\n", f"```{tag}\n{after}```\n"),
        "diff": f"```diff\n{diff}```\n",
    }[draw(st.sampled_from(forms))]
    read, path = draw(st.sampled_from([(read_alone, ""), (read_in_repository, f"main.{suffix}\n")]))
    reply = f"{draw(st.sampled_from(LEADS))}Name: Mine\n{path}{body}{draw(st.sampled_from(tails))}"
    return read, (reply, old, suffix), new


FORMS = ["long", "listed", "short", "bare", "edit", "fenced edit", "fenced halves", "diff"]


@settings(max_examples=600, deadline=None)
@given(replies(MARKUP, FORMS, [*TAILS, BARE_TAIL]))
def test_a_reply_gives_the_program_that_was_meant_or_goes_to_repair(case):
    read, arguments, meant = case
    with contextlib.suppress(InvalidReply):
        assert read(*arguments) == meant


@settings(max_examples=300, deadline=None)
@given(replies([*MARKUP[:4], *LONE_MARKUP[2:]], FORMS, TAILS))
def test_markers_without_partners_garble_nothing(case):
    read, arguments, meant = case
    with contextlib.suppress(InvalidReply):
        assert read(*arguments) == meant


@settings(max_examples=400, deadline=None)
@given(replies(MARKUP + LONE_MARKUP, ["long", "listed", "diff"], [*TAILS, BARE_TAIL]))
def test_a_longer_fence_or_a_diff_is_always_read(case):
    read, arguments, meant = case
    assert read(*arguments) == meant


@settings(max_examples=200, deadline=None)
@given(st.sampled_from(["py", "cpp", "rs", "js"]), quoted(MARKUP + LONE_MARKUP))
def test_markup_in_a_string_needs_no_longer_fence(suffix, text):
    tag, template = LANGUAGES[suffix]
    old, new = template % ("", 1), template % (text, 2)
    parsed = parse_alone(f"```{tag}\n{new}```{BARE_TAIL}", old, suffix)
    assert parsed == (new, "", "")


@settings(max_examples=300, deadline=None)
@given(replies(MARKUP, FORMS, TAILS).filter(lambda case: case[0] is read_alone), st.data())
def test_a_reply_that_is_cut_off_never_gives_a_part(case, data):
    _, (reply, old, suffix), meant = case
    cut = reply[: data.draw(st.integers(0, len(reply)))]
    with contextlib.suppress(InvalidProgram):
        assert read_alone(cut, old, suffix, truncated=True) == meant


C_OLD, C_NEW = "int size() { return 1; }\n", "int size() { return 2; }\n"
PY_OLD = "import math\n\n\ndef area(r):\n    return r\n\n\ndef main():\n    return area(1)\n"
PY_NEW = PY_OLD.replace("return r", "return math.pi")
FORM = "Reply so:\n```\nVerdict\n```\nBe kind.\n"
LOOP = "def f(xs):\n    for x in xs:\n        a = 1\n        b = 2\n    return a\n"
HEADED = PY_NEW.replace("def main", "# Main function (unchanged)\ndef main")
RESIGNED = PY_OLD.replace("def area(r)", "# same\ndef area(r, unit=1)")
USE_PI = edit("    return r\n", "    return math.pi\n")
TWICE = edit("import math\n", "import math\nimport os\n")
TITLED = "Summary\n=======\nIt is slow.\n"


@pytest.mark.parametrize("read", [read_alone, read_in_repository])
@pytest.mark.parametrize(
    ("suffix", "old", "reply", "meant"),
    [
        ("c", C_OLD, f"```c\n{C_NEW}```\n```sh\ncc -O2 -Wall -o size size.c && ./size\n```", C_NEW),
        ("c", C_OLD, f"```\n{C_NEW}```\nThen\n```\ncc -O2 -Wall -o size size.c && ./size\n```", C_NEW),
        ("c", C_OLD, edit(C_OLD, f"```c\n{C_NEW}```\n"), C_NEW),
        ("c", C_OLD, edit(f"```c\n{C_OLD}", f"{C_NEW}```\n"), C_NEW),
        ("py", PY_OLD, f"```py\n{PY_NEW}```\nSee\n```py\ndef area(r):\n    return math.pi\n```", PY_NEW),
        ("py", PY_OLD, f"```py\n{PY_NEW}# The area remains the same.\n```", f"{PY_NEW}# The area remains the same.\n"),
        ("py", PY_OLD, f"```py\n{HEADED}```", HEADED),
        ("py", PY_OLD, f"```py\n{RESIGNED}```", RESIGNED),
        ("py", PY_OLD, f"{TWICE}In short:\n{TWICE}", PY_OLD.replace("math", "math\nimport os")),
        ("py", PY_OLD, f"{USE_PI}So main.py is:\n```py\n{PY_NEW}```", PY_NEW),
        ("py", LOOP, edit("b = 2\n", "        b = 3\n"), LOOP.replace("2", "3")),
        ("py", LOOP, edit("b = 2\n    return a\n", "b = 3\n    return b\n"), LOOP.replace("2\n    return a", "3\n    return b")),
        ("py", LOOP, edit("b = 2\n", "if a:\n            b = 2\n        a = 0\n"), LOOP.replace("b = 2", "if a:\n            b = 2\n        a = 0")),
        ("py", LOOP, edit("return a\n", "if a:\n    return a\n"), LOOP.replace("return a", "if a:\n        return a")),
        ("py", LOOP, edit("\t\tb = 2\n\treturn a\n", "\t\tb = 3\n\treturn a\n"), LOOP.replace("2", "3")),
        ("txt", "Hi.\n", "```text\nSo:\n```xml\n<a/>\n```\nEnd.\n```", "So:\n```xml\n<a/>\n```\nEnd.\n"),
        ("txt", FORM, f"```text\n{FORM}Be fair.\n```", f"{FORM}Be fair.\n"),
        ("txt", FORM, edit("```\nVerdict\n```\n", "```\nScore\n```\n"), FORM.replace("Verdict", "Score")),
        ("md", "Hi.\n", edit("Hi.\n", "Hi:\n```json\n1\n```\n"), "Hi:\n```json\n1\n```\n"),
        ("md", TITLED, edit(TITLED, "Summary\n=======\nFast.\n"), "Summary\n=======\nFast.\n"),
        ("md", "Aim\n=====\nA\n", edit("Aim\n=====\nA\n", "Aim\n=====\nB\n"), "Aim\n=====\nB\n"),
        ("c", C_OLD, textwrap.indent(f"```diff\n@@ -1 +1 @@\n-{C_OLD}+{C_NEW}```", "  "), C_NEW),
    ],
)  # fmt: skip
def test_an_ordinary_reply_needs_no_repair(read, suffix, old, reply, meant):
    assert read(f"main.{suffix}\n{reply}", old, suffix) == meant


@pytest.mark.parametrize("read", [read_alone, read_in_repository])
@pytest.mark.parametrize(
    ("suffix", "old", "reply", "advice"),
    [
        ("txt", "Hi.\n", f"```text\n{FORM}```", "more backticks"),
        ("c", C_OLD, f"```c\n{C_NEW}That is all.", "never closed"),
        ("c", C_OLD, f"```c\n{C_NEW}// ... rest of the code unchanged\n```", "leave nothing out"),
        ("c", C_OLD, "```c\nint size() { /* ... same as before ... */ }\n```", "leave nothing out"),
        ("txt", FORM, "```text\nBe fair.\n[... rest unchanged ...]\n```", "leave nothing out"),
        ("py", PY_OLD, edit(PY_OLD, "import os\n# ... existing code ...\n"), "leave nothing out"),
        ("c", C_OLD, "```c\nint size() { return two(); }\n```\n```c\nint two() { return 2; }\n```", "split"),
        ("py", PY_OLD, f"```py\n{PY_OLD}print(TAU)\n```\nand\n```py\nTAU = 6\n```", "split"),
        ("txt", "Hi.\n", "```text\nBe fair.\n```\nContinued:\n```text\nAnd kind.\n```", "split|several blocks"),
        ("md", TITLED, edit(TITLED.replace("slow", "slwo"), "Fast.\n"), "several ======="),
        ("c", C_OLD, edit(C_OLD, f"{C_NEW}=======\n"), "several ======="),
        ("c", C_OLD, "```c\nint size() {\n  // unchanged\n}\n```", "leave nothing out"),
        ("py", PY_OLD, "```py\n" + PY_OLD.replace("return r", "# (same as original)\n    pass") + "```", "leave nothing out"),
        ("py", PY_OLD, f"```py\n{RESIGNED.removeprefix('import math')}```", "leave nothing out"),
        ("py", LOOP, "```py\ndef f(xs):\n    # The rest is unchanged\n    return a\n```", "leave nothing out"),
        ("py", PY_OLD, f"{USE_PI}No, the right main.py:\n```py\n{PY_NEW.replace('pi', 'tau')}```", "both edits and"),
        ("py", PY_OLD, TWICE.replace("SEARCH", "ORIGINAL").replace("REPLACE", "UPDATED") + USE_PI, "must begin with"),
        ("py", LOOP, edit("  b = 2\n  return a\n", "  b = 3\n  return a\n"), "not indented as"),
        ("c", C_OLD, "```bash\nmake size\n```", "no edit"),
    ],
)  # fmt: skip
def test_a_doubtful_reply_is_told_how_to_answer(read, suffix, old, reply, advice):
    with pytest.raises(InvalidReply, match=advice):
        read(f"main.{suffix}\n{reply}", old, suffix)


def test_a_program_with_no_fence_keeps_the_markup_in_its_strings():
    new = f'"""Use it so:\n```python\nmain()\n```\n</think>\nname: x\n"""\n{PY_NEW}'
    assert parse_alone(f"Sure.\n\n{new}\nEnjoy it.", PY_OLD) == (new, "", "")


def test_files_in_bare_fences_are_told_apart():
    files = changed_by("a.md\n```\nOne.\n```\nb.md\n```\nTwo.\n```", {})
    assert files == {"a.md": "One.\n", "b.md": "Two.\n"}


@given(st.integers(0, 8), st.booleans(), st.sampled_from(["", "  "]))
def test_an_evolve_block_keeps_its_depth(depth, has_markers, list_indent):
    def block(value, indent):
        code = f'def size(self):\n    """Counts.\n\n    Fast.\n    """\n    return {value}\n'
        return textwrap.indent(f"# EVOLVE-BLOCK-START\n{code}# EVOLVE-BLOCK-END\n", indent)

    old, new = (f"class Box:\n{block(n, '    ')}    kind = 0\n" for n in (1, 2))
    lines = block(2, " " * depth).splitlines(keepends=True)
    reply = f"```python\n{''.join(lines if has_markers else lines[1:-1])}```"
    assert read_alone(textwrap.indent(reply, list_indent), old, "py") == new


def test_each_evolve_block_may_have_a_fence_of_its_own():
    one, two = (f"# EVOLVE-BLOCK-START\n{c}\n# EVOLVE-BLOCK-END\n" for c in ("a = %d", "f(%d, b)"))
    reply = f"```py\n{one % 3}```\nand\n```py\n{two % 4}```"
    assert read_alone(reply, f"{one % 1}b = 0\n{two % 2}", "py") == f"{one % 3}b = 0\n{two % 4}"


@pytest.mark.parametrize("read", [read_alone, read_in_repository])
@pytest.mark.parametrize(
    "unit", ["```\n", "```c\n/*\n```\n", "<<<<<<< SEARCH\n", "`", " ", "'</think>' ", "@@\n"]
)
def test_a_vast_reply_is_read_in_good_time(read, unit):
    began = time.process_time()
    with contextlib.suppress(InvalidProgram):
        read(unit * (100_000 // len(unit)), C_OLD, "c")
    assert time.process_time() - began < 5


@pytest.mark.parametrize(
    "tags", ["<thought>%s</thought>", "[THINK]%s[/THINK]", "<reasoning>%s</reasoning>"]
)
def test_an_edit_in_any_models_reasoning_is_not_applied(tags):
    assert read_alone(f"{tags % (chr(10) + TWICE)}\n{USE_PI}", PY_OLD, "py") == PY_NEW


@pytest.mark.parametrize("read", [read_alone, read_in_repository])
@pytest.mark.parametrize("words", ["Wait, here it is corrected:", "I also tried this, in vain:"])
def test_two_whole_versions_go_to_repair_whatever_the_prose_says(read, words):
    reply = f"main.py\n```py\n{PY_NEW}```\n{words}\n```py\n{PY_NEW.replace('pi', 'e')}```"
    with pytest.raises(InvalidReply, match="several blocks"):
        read(reply, PY_OLD, "py")


def test_what_is_added_outside_an_evolve_block_is_moved_in_or_sent_back():
    block = "# EVOLVE-BLOCK-START\n%s\n# EVOLVE-BLOCK-END\n"
    old, new = block % "x = 1", block % "x = math.pi"
    assert (
        read_alone(f"```\nimport math\n{new}```", old, "py") == block % "import math\nx = math.pi"
    )
    with pytest.raises(InvalidReply, match="math is added outside the EVOLVE-BLOCK"):
        read_alone(f"```\nmath = load()\n{new}```", old, "py")
