"""Runs a slow check only when asked, and the tests that reach a change before the others."""

import sys

from support.repositories import write_tree
from support.workspaces import opened

PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"
FILES = {
    "lib.py": "SEEN = []\ndef answer():\n    return 42\n",
    "run.sh": "echo ran",
    "test_a_slow.py": """
        import time, lib
        def test_slow():
            lib.SEEN.append(1)
            print("the slow test ran", flush=True)
            time.sleep(2.1)
    """,
    "test_b_answer.py": "import lib\ndef test_answer():\n    assert lib.answer() == 42\n",
}
WRONG = {"lib.py": FILES["lib.py"].replace("42", "41")}
RIGHT = {"lib.py": FILES["lib.py"].replace("42", "40 + 2")}


def checked_by_pytest(files):
    check = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTEST} -s"
    return opened("landlock", write_tree("repo", files), check=check)


async def test_a_wrong_change_is_measured_unchecked_and_then_fails_before_the_slow_test():
    async with checked_by_pytest(FILES) as score:
        measured = await score(WRONG, defers_check=True)
        assert measured.score and measured.is_unchecked
        failure = (await score(WRONG, only="check")).failure
        assert "test_answer" in failure.message and "the slow test ran" not in failure.detail
        assert not (await score(RIGHT, only="check")).failure
        assert not (await score(RIGHT, defers_check=True)).is_unchecked


async def test_tests_that_depend_on_their_order_keep_it():
    needs_order = FILES["test_b_answer.py"] + "    assert lib.SEEN\n"
    async with checked_by_pytest(FILES | {"test_b_answer.py": needs_order}) as score:
        assert not (await score(RIGHT)).failure


async def test_a_quick_check_is_never_left_out():
    root = write_tree("repo", FILES)
    async with opened("landlock", root, check="grep -q 42 lib.py") as score:
        assert "the check exited" in (await score(WRONG, defers_check=True)).failure.message
