"""Gives a sandbox real repositories and changes, and reads what it reports of their calls."""

import contextlib
import os
import sys
import textwrap

import pytest

from rsi_engine.files.repository.snapshot import capture
from rsi_sandbox.backends.base import BackendSettings
from rsi_sandbox.backends.docker.backend import DockerBackend
from rsi_sandbox.backends.local import LocalBackend, bubblewrap_works
from rsi_sandbox.backends.toolchain import toolchain_variables
from rsi_sandbox.call_protocol import Counterexample
from rsi_sandbox.cluster.dispatch import ClusterSandbox
from rsi_sandbox.jobs import CallsJob, ChangedFile, ChangeJob
from rsi_sandbox.pool import WorkerPool
from rsi_sandbox.protocol import SNAPSHOT, Commands, Resources, Scoring
from rsi_sandbox.repository.worker import RepositoryWorker
from support.cluster import Cluster
from support.repositories import write_tree

PYTHON = os.path.realpath(sys.executable)


def sandbox_on(backend, scoring, stack):
    if backend == "cluster":
        cluster = stack.enter_context(Cluster())
        cluster.wait_for_workers()
        return ClusterSandbox(
            cluster.address, BackendSettings("local"), scoring, Resources(), print
        )
    has_mounts = backend == "local" and bubblewrap_works()
    made = DockerBackend("", print) if backend == "docker" else LocalBackend(bubblewrap=has_mounts)
    return WorkerPool([RepositoryWorker(made, scoring)], backend, print)


@contextlib.asynccontextmanager
async def opened(files, command=f"{PYTHON} bench.py", check=None, path="lib.py", backend="local"):
    """Yields a function that replaces some text in the one editable file, and compares calls."""
    root = write_tree("repo", files)
    archive, ignored, *_ = capture(root)
    variables = toolchain_variables({k: v for k, v in os.environ.items() if k != "PYTHONPATH"})
    commands = Commands(
        root=str(root), command=command, check=check, variables=variables, ignored=ignored
    )
    scoring = Scoring(kind="repository", files={SNAPSHOT: archive}, commands=commands)
    stack = contextlib.ExitStack()
    sandbox = sandbox_on(backend, scoring, stack)

    async def compare(*edits, **settings):
        text = (root / path).read_text()
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        changed = {path: ChangedFile(text.encode())}
        [outcome] = await sandbox.evaluate(
            CallsJob(files=changed, seed=0, editable=(path,), **settings)
        )
        return outcome.calls

    compare.sandbox = sandbox
    try:
        await sandbox.start()
        yield compare
    finally:
        with stack:
            await sandbox.close()


WORDS = {
    "lib.py": """
        def longest(words):
            if len(words) > 50:
                raise ValueError("too many")
            return sorted(words, key=len)[-1]
    """,
    "bench.py": "from lib import longest\nlongest(['bb', 'a', 'dddd', 'a', 'ccc'])\n",
}
SORTING = "sorted(words, key=len)[-1]"


@pytest.mark.parametrize(
    "backend", [pytest.param("docker", marks=pytest.mark.docker), "local", "landlock", "cluster"]
)
async def test_a_fresh_input_finds_what_the_benchmark_misses_and_is_kept(backend):
    async with opened(WORDS, backend=backend) as compare:
        found = (await compare(SORTING, "max(words, key=len)")).counterexample
        assert found.text.startswith("`longest([") and "and now gives" in found.text

        known = Counterexample("damaged", b"\0"), found
        again = await compare(SORTING, "max(list(words), key=len)", known=known, known_only=True)
        assert again.counterexample.text == found.text
        mended = await compare(SORTING, "max(words[::-1], key=len)", known=known, known_only=True)
        assert mended.counterexample is None
        [outcome] = await compare.sandbox.evaluate(ChangeJob(seeds=(0,)))
        assert outcome.failure is None


async def test_a_written_raise_must_be_kept_but_an_accidental_crash_need_not():
    async with opened(WORDS) as compare:
        faithful = await compare(SORTING, "max(words[::-1], key=len, default='')")
        assert faithful.counterexample is None and faithful.not_checked == ""
        assert faithful.recorded == 1 and faithful.fresh > 20
        assert (faithful.changed_lines, faithful.changed_lines_run) == (1, 1)
        assert faithful.examples == ("longest(['bb', 'a', 'dddd', 'a', 'ccc'])",)
        careless = await compare("len(words) > 50", "False")
        assert "raised ValueError, and now gives" in careless.counterexample.text


async def test_suggested_inputs_run_on_both_sides_and_unrun_code_is_named():
    trap = f"if hash(len(words[0]) * 7) == 4242:\n        words = words[1:]\n    return {SORTING}"
    async with opened(WORDS) as compare:
        [block] = (await compare(f"return {SORTING}", trap)).unrun
        assert (block.path, block.first_line, block.last_line, block.kind) == (
            "lib.py",
            5,
            5,
            "code",
        )
        suggested = "not python", "longest(None)", "x = 'x' * 606\nlongest([x, ''])"
        report = await compare(f"return {SORTING}", trap, suggested=suggested)
        assert report.counterexample.text.startswith("`x = 'x' * 606; longest([x, ''])` gave")


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ("__import__('os')._exit(0)", "now ends the process"),
        ("words.sort(key=len) or words[-1]", "now leaves them as"),
    ],
)
async def test_more_than_the_result_is_compared(new, words):
    async with opened(WORDS) as compare:
        assert words in (await compare(SORTING, new)).counterexample.text


SHELF = {
    "lib.py": """
        import asyncio

        class Shelf:
            def __init__(self):
                self._books = []

            def add(self, title):
                self._books.append(title)

            def has(self, title):
                return title in self._books

            @property
            def size(self):
                return len(self._books)

            def titles(self):
                yield from self._books

            async def first(self):
                await asyncio.sleep(0)
                return self._books[0]

            async def stream(self):
                for book in self._books:
                    yield book
    """,
    "bench.py": """
        import asyncio, inspect
        from lib import Shelf

        async def main():
            shelf = Shelf()
            for title in ("b", "a", "c"):
                shelf.add(title)
            assert shelf.has("a") and not shelf.has("z") and shelf.size == 3
            assert inspect.iscoroutinefunction(Shelf.first) and await shelf.first() == "b"
            assert list(shelf.titles()) == [each async for each in shelf.stream()]

        asyncio.run(main())
    """,
}


async def test_objects_are_rebuilt_by_their_calls_so_a_private_index_is_allowed():
    index = "self._books = []", "self._books = []\n        self._index = set()"
    adding = (
        "self._books.append(title)",
        "self._books.append(title)\n        self._index.add(title)",
    )
    async with opened(SHELF) as compare:
        report = await compare(*index, *adding, "title in self._books", "title in self._index")
        assert (report.counterexample, report.recorded, report.skipped) == (None, 10, {})
        stale = await compare("for book in self._books", "for book in sorted(self._books)")
        assert stale.counterexample.text.startswith("`shelf = Shelf(); shelf.add(")
        assert "shelf.stream()` gave `<async iterator of [" in stale.counterexample.text


async def test_a_reused_buffer_is_a_difference():
    files = {
        "lib.py": "def doubled(row):\n    out = []\n    out[:] = [2.0 * x for x in row]\n    return out\n",
        "bench.py": "import lib\nlib.doubled([1.5, 2.5])\n",
    }
    async with opened(files) as compare:
        report = await compare("row):\n    out = []", "row, out=[]):")
        assert "earlier" in report.counterexample.text


async def test_a_start_that_varies_is_neither_agreement_nor_a_counterexample():
    files = {
        "lib.py": """
            import random, time

            def stamp():
                return time.time_ns()

            def pick(items):
                return random.sample(items, len(items))

            def distinct(items):
                return list(set(items))
        """,
        "bench.py": "from lib import *\nstamp(); pick([*'abcdefgh']); distinct([*'abcdefgh'])\n",
    }
    edits = (
        "random.sample(items,",
        "random.sample(items[::-1],",
        "list(set(items))",
        "sorted(set(items), key=repr)",
    )
    async with opened(files) as compare:
        report = await compare(*edits)
    assert (report.counterexample, report.recorded) == (None, 0)
    assert report.skipped["the start varies"] == 3


async def test_calls_that_cannot_be_replayed_are_compared_in_real_runs():
    files = {
        "lib.py": "def total(numbers):\n    return sum(numbers)\n",
        "bench.py": "from lib import total\ntotal(x * x for x in range(5))\n",
    }
    async with opened(files) as compare:
        same = await compare("sum(numbers)", "sum(list(numbers))")
        assert (same.counterexample, same.recorded, same.changed_lines_run) == (None, 1, 1)
        found = (await compare("sum(numbers)", "max(numbers)")).counterexample
        assert found.text == "In the command, `total(<generator>)` gave `30`, and now gives `16`"
        assert (await compare("sum(numbers)", "0", known=(found,), known_only=True)).counterexample


async def test_a_gain_from_repeating_a_call_is_told_from_a_real_one():
    files = {
        "lib.py": "import functools\n\ndef fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\n\ndef work(n):\n    return sum(fib(12) for _ in range(n))\n",
        "bench.py": "from lib import work\nfor _ in range(8):\n    work(300)\n",
    }
    async with opened(files) as compare:
        cached = await compare("def work", "@functools.cache\ndef work")
        assert "calling `work` again" in cached.repeats_only
        real = await compare("def fib", "@functools.cache\ndef fib")
        assert (real.counterexample, real.repeats_only) == (None, "")


async def test_recording_reaches_subprocesses_and_disturbs_nothing():
    files = {
        "src/sitecustomize.py": "import builtins\nbuiltins.CUSTOMISED = True\n",
        "src/pkg/__init__.py": "from pkg.core import *\n",
        "src/pkg/core.py": """
            import warnings

            def half(n):
                warnings.warn("old", stacklevel=2)
                return n // 2

            def apply(function, n):
                return function(n)
        """,
        "child.py": """
            import pickle, warnings
            import pkg

            with warnings.catch_warnings(record=True) as caught:
                pkg.half(8)
            assert CUSTOMISED and caught[0].filename == __file__
            assert pickle.loads(pickle.dumps(pkg.half)) is pkg.half
            step = 3
            pkg.apply(lambda n: n + step, 1)
        """,
        "bench.py": "import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'], check=True)\n",
    }
    async with opened(
        files, f"PYTHONPATH=src {PYTHON} -m bench", path="src/pkg/core.py"
    ) as compare:
        report = await compare("n // 2", "n >> 1")
    assert (report.counterexample, report.recorded, report.skipped) == (None, 2, {})


async def test_an_editable_script_is_held_to_its_top_level_calls():
    script = """
        SCALE = 3

        def scaled(n):
            return sum(SCALE for _ in range(n))

        if __name__ == "__main__":
            print(scaled(1000))
    """
    async with opened({"bench.py": textwrap.dedent(script)}, path="bench.py") as compare:
        assert (await compare("sum(SCALE for _ in range(n))", "SCALE * n")).counterexample is None
        found = (await compare("sum(SCALE for _ in range(n))", "3000")).counterexample
        assert found.text.startswith("`scaled(") and found.text.endswith("now gives `3000`")


async def test_made_up_inputs_never_write_files():
    files = {
        "lib.py": "def save(name):\n    open(name, 'w').close()\n    return len(name)\n",
        "bench.py": "from lib import save\nsave('out.txt')\n",
    }
    async with opened(files) as compare:
        report = await compare("len(name)", "name.__len__()")
    assert (report.recorded, report.fresh) == (1, 0)


async def test_with_no_calls_nothing_is_said_to_be_checked():
    async with opened(WORDS, command="echo done") as compare:
        report = await compare(SORTING, "None")
    assert "was seen to call" in report.not_checked and report.counterexample is None


async def test_a_branch_for_inputs_that_no_caller_gives_is_tried_or_named_a_fallback():
    files = {
        "lib.py": "def spread(run):\n    return max(run['times']) - min(run['times'])\n",
        "bench.py": "import lib\nprint(lib.spread({'times': [3.5, 1.5, 2.25, 9.0]}))\n",
    }
    branch = "if {}:\n        zero = {}\n        return zero\n    return max"
    async with opened(files) as compare:

        async def unrun(condition, value):
            report = await compare("return max", branch.format(condition, value))
            assert not report.counterexample
            return [block.kind for block in report.unrun]

        assert await unrun("len(run['times']) == 1", 0.0) == []
        assert await unrun("len(run['times']) == 1", 7.0) == ["code"]
        assert await unrun("isinstance(run, frozenset)", 0.0) == ["fallback"]
        assert await unrun("not run['times']", 0.0) == ["fallback"]


async def test_a_fresh_graph_keeps_what_every_recorded_one_has():
    files = {
        "lib.py": """
            def edges(graph):
                return len({frozenset((a, b)) for a, near in enumerate(graph) for b in near})
        """,
        "bench.py": "import lib\nprint(lib.edges([[1, 2, 4], [0, 3], [0], [1, 4], [0, 3], []]))\n",
    }
    old = "len({frozenset((a, b)) for a, near in enumerate(graph) for b in near})"
    async with opened(files) as compare:
        report = await compare(old, "sum(len(set(graph[a])) for a in range(len(graph))) // 2")
        assert not report.counterexample and report.fresh
