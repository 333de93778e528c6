"""Profiles real commands in the sandbox, and finds the functions that their samples are in."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_engine.files.functions import Function, function_at, functions_in
from rsi_engine.launching.planning import make_plan
from rsi_engine.scoring.profiling import profile
from rsi_engine.scoring.sandbox import open_sandbox
from rsi_engine.tasks.registry import task_of
from rsi_engine.tasks.repository.profiles import profile_text
from rsi_sandbox.outcomes import Observation
from rsi_sandbox.repository import layout
from rsi_sandbox.worker.profiling.stacks import read_stacks
from support.repositories import PYTHON, write_tree

IN_A_SUBPROCESS = {
    "lib.py": """
        class Sums:
            def heavy(self):
                total = 0
                for n in range(6_000_000):
                    total += n * n
                return total

        def light():
            return sum(range(2_000_000))

        def both():
            return Sums().heavy() + light()
    """,
    "bench.py": """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "import lib; lib.both()"], check=True)
    """,
}
IN_C = {
    "sum.c": """
        double harmonic(long count)
        {
            double total = 0;
            for (long n = 1; n < count; n++)
                total += 1.0 / n;
            return total;
        }
    """,
    "bench.c": '#include <stdio.h>\ndouble harmonic(long);\nint main(void) { printf("%f", harmonic(300000000)); }\n',
}


async def profiled(files, sandbox="local", **options):
    root = write_tree("repo", files)
    options |= {"sandbox": sandbox, "unconfined": True}
    plan = make_plan(str(root), options, with_models=False)
    task = task_of(plan.task, plan.files.__getitem__)
    async with open_sandbox(plan.spec, plan.task, plan.files, print) as opened:
        spots = await profile(opened, task, "", Observation(0, seconds=10))
    return spots, profile_text(spots, task.file_set(""))


@pytest.mark.parametrize("sampler", [pytest.param("py-spy", marks=pytest.mark.docker), "timer"])
async def test_python_is_profiled_through_a_subprocess_by_function_and_by_line(
    sampler, monkeypatch
):
    if sampler == "timer":
        monkeypatch.setattr(layout, "_py_spy", lambda: None)
    sandbox = "docker" if sampler == "py-spy" else "local"
    spots, text = await profiled(IN_A_SUBPROCESS, sandbox, command=f"{PYTHON} bench.py")
    heavy = spots[0]
    assert (heavy.function, heavy.place, heavy.last_line) == ("Sums.heavy", "lib.py:2", 6)
    caller = next(each for each in spots if each.function == "both")
    assert heavy.own > 0.5 and caller.own < 0.05 and caller.total >= heavy.own
    assert heavy.lines[0][0] in (4, 5) and "lib.py:2 Sums.heavy" in text


@pytest.mark.docker
@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("addr2line")), reason="needs cc")
@pytest.mark.parametrize("flags", ["-g", ""])
async def test_compiled_code_is_profiled_with_or_without_line_numbers(flags):
    setup = f"cc -O1 {flags} -o bench bench.c sum.c"
    [spot], text = await profiled(IN_C, "docker", setup=setup, command="./bench | cat")
    assert (spot.function, spot.place, spot.last_line) == ("harmonic", "sum.c:1", 7)
    assert spot.own > 0.8 and bool(spot.lines) == bool(flags)
    assert ("total += 1.0 / n;" in text or "for (long n" in text) == bool(flags)


@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("addr2line")), reason="needs cc")
async def test_time_in_a_library_goes_to_the_function_that_called_it():
    printing = '#include <stdio.h>\ndouble harmonic(long count) {\n  char text[40];\n  for (long n = 0; n < count / 200; n++) sprintf(text, "%f", 1.0 / n);\n  return text[0];\n}\n'
    setup = "cc -O1 -g -o bench bench.c sum.c"
    spots, _ = await profiled(IN_C | {"sum.c": printing}, setup=setup, command="./bench")
    assert spots[0].function == "harmonic" and spots[0].own > 0.7


def test_a_function_ends_where_its_language_ends_it():
    rust = "impl A {\n    pub(crate) fn one<T>(\n        x: T,\n    ) -> u8\n    where T: Copy,\n    {\n        1\n    }\n    // fn no() {}\n    fn two() {\n    }\n}\n"
    assert functions_in("a.rs", rust) == [Function("one", 2, 8), Function("two", 10, 11)]
    python = "class A:\n    @cache\n    def f(self):\n        def g():\n            pass\n        return g\nx = 1\n"
    found = functions_in("a.py", python)
    names = [getattr(function_at(found, line), "name", None) for line in (1, 2, 5, 6, 7)]
    assert names == [None, "A.f", "A.f.g", "A.f", None]


def test_a_process_that_runs_none_of_the_repository_is_left_out():
    text = 'process 1:"make";run (/usr/lib/x.py:3) 90\nprocess 1:"make";process 2:"py";f (/r/a (1).py:7);g (/usr/y.py:2) 8\nprocess 2:"py" 2\n'
    counts = read_stacks(text, "/r", lambda path: path == "a (1).py")
    assert counts == {(("f", "a (1).py", 7),): 8, (): 2}


@given(
    st.lists(st.sampled_from([*"f (:)/;\n 019²", "process 1", "/r/a.py", "\ud800"])).map("".join)
)
def test_any_text_is_read_as_samples_or_passed_over(text):
    counts = read_stacks(text, "/r", lambda path: path == "a.py")
    assert all(path in ("a.py", "") for frames in counts for _, path, _ in frames)
