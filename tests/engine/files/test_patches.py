"""Checks patches against git itself, and that editing keeps a file's line endings."""

import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_engine.files import patches
from rsi_engine.files.line_endings import plain, restyled
from rsi_engine.files.parsing import InvalidProgram
from support.repositories import commit_all, git, write_tree

LINES = [
    "a\n",
    "b\n",
    "\n",
    "\tc\r\n",
    "-- x\n",
    "++ y\n",
    "@@ -1 +1 @@\n",
    "\\ z\n",
    "é\f\u2028\n",
]
texts = st.builds(
    lambda lines, end: "".join(lines) + end,
    st.lists(st.sampled_from(LINES), max_size=25),
    st.sampled_from(["", "end"]),
).filter(bool)
trees = st.fixed_dictionaries(
    dict.fromkeys(["a.py", "src/my file.c", "données/é.rs"], st.none() | texts)
)


@given(trees, trees)
def test_a_patch_leads_from_one_tree_to_the_other_for_us_and_for_git(before, after):
    patch = patches.make_patch(before.get, after)
    assert before | patches.changed_files(before.get, patch) == after
    assert before | patches.apply_hunks(before.get, patches.hunks_of(patch)) == after
    with tempfile.TemporaryDirectory() as folder:
        for name, text in before.items():
            if text is not None:
                Path(folder, name).parent.mkdir(exist_ok=True)
                Path(folder, name).write_bytes(text.encode())
        command = ["git", "apply", "--allow-empty", "--whitespace=nowarn"]
        subprocess.run(command, input=f"# A comment\n\n{patch}".encode(), cwd=folder, check=True)
        paths = {name: Path(folder, name) for name in after}
        assert {
            n: p.read_bytes().decode() if p.exists() else None for n, p in paths.items()
        } == after


def test_a_patch_for_other_text_is_refused():
    patch = patches.make_patch(lambda _: "a\nb\n", {"f": "a\nc\n"})
    with pytest.raises(InvalidProgram, match="does not fit f at line 1"):
        patches.changed_files(lambda _: "x\nb\n", patch)


def test_gits_own_diffs_are_read_or_refused_with_advice():
    root = commit_all(write_tree("repo", {"sub/é.py": "a\n", "sub/old.py": "b\n"}))
    write_tree(root, {"sub/é.py": "c\n"})
    read = {"é.py": "a\n", "old.py": "b\n"}.get
    assert patches.changed_files(read, git(root / "sub", "diff", "--relative")) == {"é.py": "c\n"}
    with pytest.raises(InvalidProgram, match="--relative"):
        patches.changed_files(read, git(root / "sub", "diff"))
    git(root / "sub", "mv", "old.py", "new.py")
    with pytest.raises(InvalidProgram, match="--no-renames"):
        patches.changed_files(read, git(root / "sub", "diff", "--relative", "HEAD"))


@given(texts, texts, st.sampled_from(["", "\ufeff"]))
def test_an_edit_keeps_the_files_style(original, edited, bom):
    assert restyled(plain(bom + original), bom + original) == bom + original
    assert plain(restyled(plain(edited), bom + original)) == plain(edited)


def test_new_lines_end_as_most_do():
    assert restyled("a\nnew\nb\nc", "a\r\nb\r\nc") == "a\r\nnew\r\nb\r\nc"
