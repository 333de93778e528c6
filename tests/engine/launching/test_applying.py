"""Applies a run's patch to a tree that may have moved on, or commits it on a branch."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

from rsi_engine.launching.applying import apply_best
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError
from support import inprocess
from support.repositories import (
    CHEAPER_A,
    COST_FLAGS,
    commit_all,
    contents,
    edit,
    git,
    write_costs,
    write_tree,
)


@pytest.fixture
async def apply(server):
    """Runs a search on a subfolder of a repository. Its winner edits, adds and deletes a file."""
    root = write_costs("top/costs")
    shutil.rmtree(root / ".git")
    (root / "lib/a.py").write_bytes(
        b"\xef\xbb\xbf" + (root / "lib/a.py").read_bytes().replace(b"\n", b"\r\n").rstrip()
    )
    (root / "lib/a.py").chmod(0o755)
    (root / "lib/old.py").write_text("x = 1\n")
    commit_all(root.parent)
    server.script = [CHEAPER_A + "DELETE: lib/old.py\nlib/néw/c.py\n```\ny = 1\n```"]
    state = await inprocess.run(root, server=server, proposals=1, confirm=0, **COST_FLAGS)
    return lambda branch=None, force=True: apply_best(
        RunFolder(Path("run")), state, branch, force=force
    )


A = Path("top/costs/lib/a.py")


async def test_an_unproven_patch_needs_force_and_a_file_keeps_its_style(apply):
    before = A.read_bytes()
    with pytest.raises(RunError, match=r"not been tested.*--force"):
        apply(force=False)
    assert apply().merged == []
    assert A.read_bytes() == before.replace(b"= 10", b"= 4") and A.stat().st_mode & 0o111
    applied = git("top", "status", "--short", "--untracked-files=all")
    with pytest.raises(RunError, match="already applied"):
        apply()
    git("top", "stash", "--include-untracked")
    git("top/costs", "apply", Path("run/best.patch").absolute())
    assert (
        git("top", "status", "--short", "--untracked-files=all") == applied
        and len(applied.splitlines()) == 3
    )


async def test_a_tree_that_moved_on_is_merged_or_left_alone(apply):
    original = A.read_bytes()
    A.write_bytes(original.replace(b"= 10", b"= 11"))
    before = contents("top")
    with pytest.raises(RunError, match=r"conflicts with lib/a\.py"):
        apply()
    assert contents("top") == before
    A.write_bytes(original.replace(b"42", b"43"))
    assert apply().merged == ["lib/a.py"]
    assert A.read_bytes() == original.replace(b"42", b"43").replace(b"= 10", b"= 4")


async def test_a_branch_gets_the_patch_alone_and_the_working_tree_stays(apply):
    A.write_bytes(A.read_bytes() + b"  # Unfinished work.")
    git("top", "add", "--all")
    git("top", "rm", "--cached", "costs/lib/b.py")
    before, status = contents("top/costs"), git("top", "status", "--short", "--branch")
    assert apply("faster").uncommitted == ["lib/b.py"]
    assert (contents("top/costs"), git("top", "status", "--short", "--branch")) == (before, status)
    shown = git("top", "-c", "core.quotepath=off", "show", "--summary", "--patch", "faster")
    assert "COST = 4" in shown and "delete mode 100644 costs/lib/old.py" in shown
    assert "create mode 100644 costs/lib/néw/c.py" in shown and "--check" in shown
    assert "Unfinished" not in shown and "mode change" not in shown
    for name, words in (("faster", "exists already"), ("HEAD", "not a valid name")):
        with pytest.raises(RunError, match=words):
            apply(name)
    git("top/costs/lib", "init", "--quiet")
    with pytest.raises(RunError, match="in the submodule lib"):
        apply("other")


async def test_a_one_file_run_gets_a_patch_too(hill):
    program = Path(hill, "program.py")
    program.write_bytes(program.read_bytes().replace(b"\n", b"\r\n"))
    state = await inprocess.run(hill, proposals=10)
    assert "+++ b/program.py" in Path("run/best.patch").read_text()
    apply_best(RunFolder(Path("run")), state, None, force=False)
    assert program.read_bytes() == Path("run/best.py").read_bytes().replace(b"\n", b"\r\n")


async def test_the_result_is_checked_if_other_files_have_changed(server):
    root = write_costs()
    server.script = [edit("lib/a.py", "COST = 10", "from lib.b import answer as _\nCOST = 4")]
    state = await inprocess.run(root, server=server, proposals=1, operators="edit", **COST_FLAGS)

    def apply(branch=None):
        return asyncio.to_thread(apply_best, RunFolder(Path("run")), state, branch, force=False)

    (root / "lib/b.py").write_text("COST = 20\n")
    write_tree(root, {"tests/check.py": "print('2 passed')\n"})
    before = (root / "lib/a.py").read_text()
    with pytest.raises(RunError, match=r"changed since the run began.*cannot import name 'answer'"):
        await apply()
    assert (root / "lib/a.py").read_text() == before
    assert not (await apply("as-committed")).is_checked, "HEAD is what the run began with"
    (root / "lib/b.py").write_text("COST = 20\nanswer = 1\n")
    assert (await apply()).is_checked


def test_a_file_keeps_its_hard_links(apply):
    os.link(A, "other-name")
    apply()
    assert A.samefile("other-name") and b"COST = 4" in A.read_bytes()


def test_a_commit_is_signed_if_git_is_set_to_sign(apply):
    signer = Path("signer").absolute()
    signer.write_text(
        "#!/bin/sh\ncat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED ' >&2; echo signed\n"
    )
    signer.chmod(0o755)
    git("top", "config", "commit.gpgsign", "true")
    git("top", "config", "gpg.program", str(signer))
    apply("faster")
    assert "gpgsig signed" in git("top", "cat-file", "commit", "faster")
