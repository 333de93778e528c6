"""Reads replies that change several files, in the forms that models write them."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.files.patches import make_patch
from rsi_engine.proposing.replies.reader import FilesWanted
from support.replies import changed_by

FILES = {"src/a.py": "x = 1\ny = 2\n", "src/my b.sql": "-- note\nSELECT 1;\n", "c.py": "y = 2\n"}
BLOCK = "<<<<<<< SEARCH\nx = 1\n=======\nx = 3\n>>>>>>> REPLACE"
WHOLE = "x = 3\ny = 2\n"
DIFF = "@@ -9,9 +9,9 @@\n-x = 1\n+x = 3\n y = 2\n"


def read(reply, files=FILES):
    return changed_by(reply, files)


@pytest.mark.parametrize(
    "reply",
    [
        f"Name: quick\nsrc/a.py\n{BLOCK}",
        f"src/a.py\n```python\n{BLOCK}\n```",
        f"```python\nsrc/a.py\n{BLOCK}\n```\nThat is all.",
        f"```python\n# src/a.py\n{BLOCK}\n```",
        f"**File: `src/a.py`**\n\n{BLOCK}",
        f"### 1. ./src/a.py:\n{BLOCK}",
        f"/repo/src/a.py\n{BLOCK}",
        f"a.py\n{BLOCK}",
        BLOCK,
        f"In `src/a.py`, raise it:\n```\n{BLOCK}\n```",
        f"src/a.py\n```python\nx = 1\n```\nbecomes\n\nsrc/a.py\n{BLOCK}",
        f"src/a.py\n```python\n{WHOLE}```\nUse it so:\n```python\nprint(x)\n```",
        f"```python\nsrc/a.py\n{WHOLE}```",
        f"```python\n# src/a.py\n{WHOLE}```",
        f'```python title="src/a.py"\n{WHOLE}```',
        "- `src/a.py`:\n  ```python\n  x = 3\n  y = 2\n  ```",
        f"```diff\ndiff --git a/src/a.py b/src/a.py\nindex 1..2 100644\n--- a/src/a.py\n+++ b/src/a.py\n{DIFF}```",
        f"--- src/a.py\n+++ src/a.py\n{DIFF}\nThis is faster.",
        f"src/a.py\n```diff\n{DIFF}```",
        f"src/a.py\n{BLOCK}\nRun it with:\n```bash\n./bench.sh\n```\nFiles:\n```\nsrc/a.py\nc.py\n```",
        f"src/a.py\n{BLOCK}\nIt matches\n```sql\n-- src/my b.sql\nSELECT 1;\n```",
        f"src/a.py\n```python\n# Raise it.\n{BLOCK}\n```",
        "src/a.py\n```diff\n-x = 1\n+x = 3\n```",
        "src/a.py\n```diff\n@@\n-x = 1\n+x = 3\n```",
        "src/a.py\n------- SEARCH\nx = 1\n=======\nx = 3\n+++++++ REPLACE",
        f"Here is the new `src/a.py`:\n```python\n{WHOLE}```",
        f"READ: c.py\nsrc/a.py\n{BLOCK}",
    ],
)
def test_each_form_gives_the_same_edit(reply):
    assert read(reply) == {"src/a.py": WHOLE}


def test_one_reply_edits_adds_and_deletes():
    reply = f"""
src/a.py
{BLOCK}
<<<<<<< SEARCH
y = 2
=======
y = 4
>>>>>>> REPLACE
DELETE: c.py
src/new.py (new file)
```
z = 1
```
```diff
--- a/src/my b.sql
+++ b/src/my b.sql
@@ -1,2 +1 @@
--- note
 SELECT 1;
--- /dev/null
+++ b/d.c
@@ -0,0 +1 @@
+int d;
```"""
    assert read(reply) == {
        "src/a.py": "x = 3\ny = 4\n",
        "c.py": None,
        "src/new.py": "z = 1\n",
        "src/my b.sql": "SELECT 1;\n",
        "d.c": "int d;\n",
    }


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("I would use a set.\n```python\nx = 3\n```", "no edit to a named file"),
        ("<<<<<<< SEARCH\ny = 2\n=======\ny = 3\n>>>>>>> REPLACE", "does not say which file"),
        (f"c.py\n{BLOCK}", "in c.py, the SEARCH text of edit 1 is not in"),
        (f"gone.py\n{BLOCK}", "no such file exists"),
        ("src/a.py\n<<<<<<< SEARCH\nx = 1\n=======\nx = 3\n", "lacks its"),
        ("src/a.py\n```python\nx = 3\n", "never closed"),
        ("src/a.py\n```python\nx = 3\n# ... rest unchanged\n```", "leave nothing out"),
        ("c.py\n```\ny = 2\n```", "change nothing"),
    ],
)
def test_an_unusable_reply_says_why(reply, words):
    with pytest.raises(InvalidProgram, match=words):
        read(reply)


@pytest.mark.parametrize(
    "lead", ["### c.py\nThe same goes here.", "Now in c.py:", "c.py needs it too."]
)
def test_prose_does_not_send_an_edit_to_the_previous_file(lead):
    second = "<<<<<<< SEARCH\ny = 2\n=======\ny = 4\n>>>>>>> REPLACE"
    assert read(f"src/a.py\n{BLOCK}\n{lead}\n{second}") == {"src/a.py": WHOLE, "c.py": "y = 4\n"}


@pytest.mark.parametrize(
    "block",
    [
        "def f():\n    return 3",
        "def f():\n    return 3\ndef h(): ...\n# (other functions unchanged)",
        "def f():\n    return 3\ndef h(): ...\n# ...",
        "def f():\n    return 1\n```\nbecomes\n```python\ndef f():\n    return 3",
    ],
)
def test_a_part_of_a_file_never_replaces_it(block):
    with pytest.raises(InvalidProgram, match=r"only part|leave nothing out"):
        read(
            f"**a.py**\n```python\n{block}\n```",
            {"a.py": "def f():\n    return 1\n\ndef g():\n    return 2\n"},
        )


def test_a_reply_may_ask_to_read_first():
    with pytest.raises(FilesWanted) as raised:
        read("I need more.\nREAD: `src/a.py:1-50`\n- READ: docs")
    assert raised.value.detail == "src/a.py:1-50\ndocs"


TRICKY = [
    "x = 1",
    "",
    "    ```",
    "DELETE: c.py",
    "c.py",
    "--- a",
    "@@ -1 +1 @@",
    "Title",
    "=====",
    "\t}",
    "```py\nquoted\n```",
]


@given(st.lists(st.sampled_from(TRICKY), max_size=8))
def test_a_files_own_text_is_never_taken_for_an_instruction(lines):
    text = "".join(f"{line}\n" for line in ["first = 0", *lines, "last = 0"])
    diff = make_patch(FILES.get, {"src/a.py": text})
    assume("x = 1" not in lines)
    for reply in (
        f"src/a.py\n```python\n{text}```",
        f"src/a.py\n<<<<<<< SEARCH\n{FILES['src/a.py']}=======\n{text}>>>>>>> REPLACE",
        f"```diff\n{diff}```",
    ):
        assert read(reply) == {"src/a.py": text}


def test_a_file_less_some_lines_is_sent_back_with_how_to_remove_them():
    with pytest.raises(InvalidProgram, match=r"only repeats a part of src/a\.py: to remove lines"):
        read("src/a.py\n```python\ny = 2\n```")
