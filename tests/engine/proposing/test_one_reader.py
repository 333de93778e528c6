"""Tests that a reply means the same for a one-file task and for a repository with that one file."""

import random

import pytest

from rsi_engine.files import patches
from rsi_engine.files.file_set import OneFile
from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.proposing.replies.reader import read_reply
from support.replies import changed_by, read_alone, read_as_only_editable, read_in_repository

OLD = "import math\n\n\ndef area(r):\n    return 3 * r * r\n\n\ndef main():\n    return area(1)\n"
NEW = OLD.replace("3 *", "math.pi *")
USAGE = "\nUse it so:\n```python\nfrom main import area\n\nr = 2\nprint(area(r))\n```\n"
PATHS = ["", "main.py\n", "**File: `main.py`**\n\n", "Here is the new `main.py`:\n"]
LEADS = ["", "Name: Exact\n\nIt was too rough.\n\n", "<think>\n```\nx\n```\n</think>\n"]
TAILS = ["", "\nAlternatively, use tau.\n", USAGE, "\n```bash\npython main.py\n```\n"]


def forms(old, new):
    """Returns the ways to write a change of one line."""
    [hunk] = patches.hunks_of(diff := patches.make_patch(lambda _: old, {"main.py": new}))
    edit = f"<<<<<<< SEARCH\n{hunk.old[0]}=======\n{hunk.new[0]}>>>>>>> REPLACE\n"
    return {
        "edit": edit,
        "fenced edit": f"```python\n{edit}```\n",
        "whole": f"```python\n{new}```\n",
        "untagged": f"```\n{new}```\n",
        "long fence": f"````python\n{new}````\n",
        "four closed by three": f"````python\n{new}```\n",
        "path inside": f"```python\n# main.py\n{new}```\n",
        "before and after": f"```python\n{old}```\nbecomes\n```python\n{new}```\n",
        "diff": f"```diff\n{diff}```\n",
        "bare diff": diff,
        "hunk": f"```diff\n{patches.text_diff(old, new)}```\n",
        "diff of made-up names": f"```diff\n--- old.py\n+++ new.py\n{patches.text_diff(old, new)}```\n",
        "whole and its gist": f"```python\n{new}```\nIn short:\n```diff\n-...\n+{hunk.new[0]}```\n",
    }


FORMS = forms(OLD, NEW)


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_reply_gives_the_same_file_for_both_kinds_of_task(form):
    for reply in (a + b + FORMS[form] + c for a in LEADS for b in PATHS for c in TAILS):
        assert read_alone(reply, OLD) == read_as_only_editable(reply, OLD) == NEW, reply


@pytest.mark.parametrize("read", [read_alone, read_as_only_editable])
def test_python_needs_no_fence_and_an_evolve_block_needs_no_frozen_text(read):
    assert read(f"Here it is.\n\n{NEW}\nIt is exact now.", OLD) == NEW
    block = "# EVOLVE-BLOCK-START\nRATE = {}\n# EVOLVE-BLOCK-END\n"
    assert read(f"```\n{block.format(2)}```", block.format(1) + OLD) == block.format(2) + OLD


def outcome(read, reply, old):
    try:
        return read(reply, old)
    except InvalidProgram as error:
        return error.kind, error.message


@pytest.mark.parametrize("seed", range(4))
def test_random_replies_are_read_or_refused_alike(seed):
    rng = random.Random(seed)
    for _ in range(100):
        numbers = rng.sample(range(100, 1000), rng.randint(1, 5))
        old = "\n\n".join(f"def f{n}(x):\n    return {n} * x\n" for n in numbers)
        versions = [old.replace(f"{rng.choice(numbers)} *", f"{n} +") for n in (1, 2)]
        bodies = [rng.choice(list(forms(old, new).values())) for new in versions]
        reply = rng.choice(LEADS) + rng.choice(PATHS) + bodies[0] + rng.choice(TAILS)
        assert read_alone(reply, old) == read_as_only_editable(reply, old) == versions[0], reply
        twice = f"{reply}\nOr else:\n{bodies[1]}"
        assert outcome(read_alone, twice, old) == outcome(read_as_only_editable, twice, old), twice


@pytest.mark.parametrize("read", [read_alone, read_as_only_editable, read_in_repository])
@pytest.mark.parametrize("suffix", ["py", "c", "txt"])
def test_prose_after_four_backticks_that_three_close_is_no_part_of_the_program(read, suffix):
    reply = f"main.{suffix}\n````\nsize = 2\n```\nFaster\n"
    assert read(reply, "size = 1\n", suffix) == "size = 2\n"


def test_only_a_one_file_program_may_be_rewritten_without_a_function_that_it_had():
    short = "def main():\n    return 3\n"
    assert read_alone(f"```python\n{short}```", OLD) == short
    with pytest.raises(InvalidProgram, match="only part of the file"):
        read_as_only_editable(f"```python\n{short}```", OLD)


def test_a_usage_example_under_a_files_name_does_not_replace_that_file():
    reply = f"main.py\n{FORMS['edit']}Then call it from `other.py`:\n```python\nprint(area(2))\n```"
    assert changed_by(reply, {"main.py": OLD, "other.py": "def go(): ...\n"}) == {"main.py": NEW}


def test_the_file_of_a_one_file_task_cannot_be_deleted():
    with pytest.raises(InvalidProgram, match="may not be deleted"):
        read_alone("DELETE: main.py", OLD)


def test_reading_for_one_file_makes_no_diff(monkeypatch):
    monkeypatch.setattr(patches, "differences", None)
    assert {read_alone(reply, OLD) for reply in FORMS.values()} == {NEW}


def test_a_later_long_fence_does_not_close_code_that_a_short_one_has_closed():
    files = OneFile("main.py", "size = 1\n")
    reply = "````python\nsize = 2\n```\nIt prints:\n````\nok\n````\n"
    assert read_reply(reply, files, files).files.code == "size = 2\n"
