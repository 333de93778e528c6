"""Runs a repository's commands in every backend, as a well-behaved or a misbehaving candidate."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

from rsi_sandbox.backends.toolchain import gpu_devices
from support.repositories import PYTHON, commit_all, write_tree
from support.workspaces import opened

MOUNTING = [pytest.param("docker", marks=pytest.mark.docker), "bubblewrap"]
everywhere = pytest.mark.parametrize("backend", [*MOUNTING, "landlock"])
with_mounts = pytest.mark.parametrize("backend", MOUNTING)


@everywhere
async def test_a_misbehaving_candidate_fails_alone(backend):
    root = write_tree("repo", {"run.sh": "echo x: 1", "data.txt": "original"})
    hog = f"{PYTHON} -c 'import time; x = bytes(1) * (400 << 20) + b\"x\"; time.sleep(9)'"
    async with opened(backend, root, metric="x", timeout=2, memory_mb=200) as score:
        for script, kind, words in [
            ("trap '' TERM; sleep 60", "timeout", "took over 2 s"),
            (hog, "memory", "used over 200 MB"),
            ("echo oh no; exit 3", "error", "exited with status 3: oh no"),
            ("(echo x: 0; exit 4) | cat", "error", "exited with status 4"),
            ("kill -SEGV $$", "error", "Segmentation fault"),
            ("setsid sleep 60 & echo x: 0", "error", "left sleep running"),
            ("exit 0", "error", "printed nothing"),
            ("echo y: 1", "invalid", "printed no x, only y"),
            ("echo new > data.txt; echo x: 0", "invalid", "data.txt changed"),
            (
                "cp -p data.txt /dev/shm/d; echo > data.txt; cp -p /dev/shm/d data.txt; rm /dev/shm/d; echo x: 0",
                "invalid",
                "data.txt changed",
            ),
        ]:
            failure = (await score(script)).failure
            assert (failure.kind, words in failure.message) == (kind, True), failure
        flood = await score(
            "head -c 40000000 /dev/zero | tr '\\0' '\\n'; echo x: $(wc -c < data.txt)"
        )
        assert flood.scores == (8,) and len(flood.output) < 5000
        assert (await score("echo x: $RSI_SEED", seeds=[7, 8])).scores == (7, 8)


@everywhere
async def test_nothing_that_is_written_reaches_a_later_score(backend):
    places = "a/b/left $HOME/left ${TMPDIR:-/tmp}/left" + " /dev/shm/left" * (backend != "landlock")
    script = f"echo x: $(cat {places} 2>/dev/null | wc -l); mkdir -p a/b; for p in {places}; do echo > $p; done; chmod 0 a"
    root = write_tree("repo", {"run.sh": script})
    async with opened(backend, root, metric="x", check=". ./run.sh") as score:
        assert (await score(seeds=[0, 1])).scores == (0, 0)
        assert (await score(script + " # changed", seeds=[0, 1])).scores == (0, 0)


@everywhere
async def test_commands_see_their_tools_but_no_key_and_no_other_file(
    backend, monkeypatch, tmp_path
):
    home = write_tree(
        "home",
        {
            "notes.txt": "private",
            ".ssh/id": "private",
            "tool/bin/mytool": "#!/bin/sh\ncat $(dirname $0)/../lib/x",
            "tool/lib/x": "x: 5\n",
            "tool/token": "private",
        },
    )
    (home / "tool/bin/mytool").chmod(0o755)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{home}/tool/bin:{os.defpath}")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private-0123456789")
    files = {
        "run.sh": "mytool",
        ".env": "private",
        "settings.py": "sk-private-0123456789",
        ".gitignore": "secrets.json",
        "secrets.json": "private",
    }
    root = commit_all(write_tree("home/repo", files))
    async with opened(backend, root, metric="x") as score:
        assert (await score()).scores == (5,)
        paths = f"{home}/notes.txt {home}/.ssh/id {home}/tool/token {root}/.env settings.py secrets.json"
        peek = await score(
            f"env; cat {paths} /proc/*/environ; echo > {home}/tool/lib/x; echo > {root}/new; mytool"
        )
        assert peek.scores == (5,) and "private" not in peek.output


@with_mounts
async def test_loopback_and_threads_work_and_the_hosts_ports_do_not(backend):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        script = f"""
            import multiprocessing, os, socket
            with socket.create_server(("localhost", 0)) as own:
                socket.create_connection(own.getsockname()).close()
            socket.socket(socket.AF_UNIX).bind("/tmp/socket")
            assert socket.socket().connect_ex({listener.getsockname()})
            with multiprocessing.get_context("fork").Pool(2) as pool:
                print("x:", sum(pool.map(abs, [-1, 1])) * len(os.sched_getaffinity(0)))
        """
        root = write_tree("repo", {"main.py": script})
        async with opened(backend, root, f"{PYTHON} main.py", metric="x") as score:
            assert (await score()).scores == (2 * len(os.sched_getaffinity(0)),)


@everywhere
async def test_ignored_files_can_be_read_and_writes_to_them_stay_in_the_workspace(backend):
    outside = write_tree("elsewhere", {"set.txt": "12345"})
    script = "set -e; echo x: $(cat data/big data/small linked/set.txt | wc -c); echo > data/new; echo > data/small; echo > out/model; echo > empty/log"
    files = {
        "run.sh": script,
        ".gitignore": "data\nout",
        "data/big": bytes(2 << 20),
        "data/small": "abc",
        "out/model": bytes(2 << 20),
    }
    root = write_tree("repo", files)
    (root / "linked").symlink_to(outside)
    commit_all(root)
    (root / "empty").mkdir()
    async with opened(backend, root, metric="x") as score:
        assert (await score(seeds=[0, 1])).scores == ((2 << 20) + 8,) * 2


@with_mounts
async def test_an_editable_install_imports_the_candidate_and_no_stale_bytecode(backend):
    root = write_tree("my répo", {"src/pkg/__init__.py": "X = 1\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / "env"], check=True)
    next(root.glob("env/lib/*/site-packages")).joinpath("pkg.pth").write_text(f"{root}/src")
    command = f"cd /tmp && '{root}/env/bin/python' -X utf8 -c 'import pkg; print(\"x:\", pkg.X)'"
    async with opened(backend, root, command, metric="x") as score:
        scores = [(await score({"src/pkg/__init__.py": f"X = {n}\n"})).score for n in (2, 3, 1)]
        assert [(await score()).score, *scores] == [1, 2, 3, 1]


@with_mounts
@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
async def test_make_builds_on_the_starts_build_and_never_uses_a_stale_one(backend):
    files = {
        "Makefile": b"bench: main.o a.o\n\tcc -o $@ $^\n%.o: %.c\n\tcc -c $< && echo $@ >> built\n",
        "main.c": '#include <stdio.h>\n#include "n.h"\n#include "m.c"\nint a(void);\nint main(void) { printf("x: %d\\n", N + M + a()); }',
        "a.c": "int a(void) { return 1; }",
        "n.h": "#define N 10",
        "m.c": "#define M 0",
        ".gitignore": "bench\n*.o",
        "bench": "the user's own old build",
        "a.o": "the user's own old build",
    }
    root = commit_all(write_tree("repo", files))
    two = {"a.c": "int a(void) { return 2; }"}
    async with opened(backend, root, "xargs < built; ./bench", setup="make", metric="x") as score:
        assert (await score(two)).output == "main.o a.o a.o\nx: 12\n"
        assert (await score(two, clean=True)).output == "main.o a.o\nx: 12\n"
        assert (await score({"n.h": "#define N 20"})).score == 21
        assert (await score({"m.c": "#define M 100"})).score == 111
        assert (await score()).score == 11
        assert "a.c:1:" in (await score({"a.c": "int a(void) { oops }"})).failure.message


@with_mounts
@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
async def test_an_old_binary_that_git_does_not_ignore_is_built_again(backend):
    source = '#include <stdio.h>\nint main(void) {{ puts("x: {}"); }}'
    files = {"Makefile": b"bench: main.c\n\tcc -o $@ $^\n", "main.c": source.format(99)}
    subprocess.run(["make", "--silent"], cwd=write_tree("repo", files), check=True)
    root = commit_all(write_tree("repo", {"main.c": source.format(5)}))
    async with opened(backend, root, "./bench", setup="make", metric="x") as score:
        assert (await score()).scores == (5,)
        assert (await score({"main.c": source.format(4)})).scores == (4,)


@everywhere
async def test_only_the_command_is_timed_and_a_check_that_runs_fewer_tests_fails(backend):
    root = write_tree("repo", {"run.sh": "sleep 0.1", "check.sh": "echo 3 passed"})
    async with opened(backend, root, setup="sleep 1", check=". ./check.sh") as score:
        assert 0.1 < (await score()).score < 1
        failure = (await score({"check.sh": "echo 1 passed, 2 skipped"})).failure
        assert failure.message == "the check passed 1 tests, and the start's passed 3"


@everywhere
@pytest.mark.skipif(not gpu_devices(), reason="there is no GPU")
async def test_commands_can_use_the_gpu(backend):
    script = "import torch\nprint('x:', torch.ones(3, device='cuda').sum().item())"
    async with opened(
        backend, write_tree("repo", {"train.py": script}), "python3 train.py", metric="x"
    ) as score:
        outcome = await score()
        assert outcome.scores == (3,), outcome


@pytest.mark.parametrize(
    "report",
    [
        "Ran {} tests in 0.1s",
        "# tests 9\n# pass {}\n# fail 0",
        "\N{INFORMATION SOURCE} pass {}",
        "[  PASSED  ] {} tests.",
        "Tests run: {}, Failures: 0",
        "{} examples, 0 failures",
    ],
)
async def test_passing_tests_are_counted_for_the_common_runners(report):
    root = write_tree("repo", {"run.sh": "true", "report": report.format(3)})
    async with opened("landlock", root, check="cat report") as score:
        failure = (await score({"report": report.format(2)})).failure
        assert failure.message == "the check passed 2 tests, and the start's passed 3"
