"""Sets projects up with the real `init`, and reads the `rsi.toml` that it writes."""

import json
import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.launching.verify_planning import plan_verification
from rsi_engine.util.errors import UsageError
from support.cli import rsi
from support.model_server import fenced
from support.repositories import commit_all, write_costs, write_tree

LOCAL = ("--sandbox", "local", "--unconfined")
LIBRARY = {
    "src/kit/__init__.py": """
        def add_squares(count):
            total = 0
            for n in range(count):
                total += n * n
            return total

        def join_words(count):
            text = ""
            for n in range(count):
                text += str(n % 7)
            return text
    """,
    "tests/test_kit.py": "import kit\ndef test_it():\n    assert kit.add_squares(3) == 5\n",
}
DRAFT = "import os, kit\nprint(kit.add_squares(5_000_000 + int(os.environ['RSI_SEED'])))"


@pytest.fixture(autouse=True)
def _our_python(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


def settings(root):
    return tomllib.loads((root / "rsi.toml").read_text())


def test_it_finds_the_tests_and_the_benchmark_that_the_goal_names():
    passing = "".join(f"def test_{n}():\n    pass\n" for n in range(5))
    files = {
        "tests/test_more.py": f"{passing}def test_online():\n    raise OSError('no network')\n",
        "benchmarks/bench_a.py": "import kit\nprint(kit.add_squares(3_000_000))\n",
        "benchmarks/bench_b.py": "import kit\nprint(len(kit.join_words(2_000_000)))\n",
        "benchmarks/bench_broken.py": "import missing\nprint()\n",
        "benchmarks/bench_idle.py": "print(sum(range(9_000_000)))\n",
    }
    root = write_tree("kit", LIBRARY | files)
    done = rsi("init", root, "--goal", "Make joining faster", *LOCAL)
    assert settings(root) == {
        "goal": "Make joining faster",
        "command": "PYTHONPATH=src python benchmarks/bench_b.py",
        "check": "PYTHONPATH=src python -m pytest -q --deselect=tests/test_more.py::test_online",
    }
    assert "Busiest: join_words" in done.stdout and "bench_a.py" in done.stdout
    assert "No module named 'missing'" in done.stderr and "of no use" in done.stderr
    assert "exists already" in rsi("init", root, code=2).stderr


def test_a_suite_for_asv_is_run_by_timeit():
    suite = "import kit\nclass Suite:\n    def setup(self):\n        self.count = 9000\n    def time_adding(self):\n        kit.add_squares(self.count)\n"
    files = {"src/kit/__init__.py": LIBRARY["src/kit/__init__.py"], "benchmarks/sums.py": suite}
    root = write_tree("kit", files)
    assert "the result of timeit" in rsi("init", root, *LOCAL).stdout
    assert settings(root).keys() == {"command"}


@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("make")), reason="needs cc and make")
def test_a_makefile_s_benchmark_is_built_outside_the_timing():
    files = {
        "sum.c": "double sum(long count) {\n  double total = 0;\n  for (long n = 1; n < count; n++) total += 1.0 / n;\n  return total;\n}\n",
        "bench.c": '#include <stdio.h>\ndouble sum(long);\nint main(void) { printf("%f", sum(200000000)); }\n',
        "Makefile": b"bench: bench.c sum.c\n\tcc -O1 -o bench bench.c sum.c\ntest:\n\tcc -c sum.c\n",
    }
    root = write_tree("sums", files)
    rsi("init", root, *LOCAL)
    assert settings(root) == {
        "setup": "make -s bench",
        "command": "./bench",
        "check": "make -s test",
    }


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_a_crate_s_own_benchmarks_are_read_and_profiled():
    files = {
        "Cargo.toml": '[package]\nname = "sums"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": "pub fn harmonic(count: u32) -> f64 {\n    let mut total = 0.0;\n    for n in 1..count {\n        total += 1.0 / n as f64;\n    }\n    total\n}\n",
        "benches/sums.rs": "#![feature(test)]\nextern crate test;\n#[bench]\nfn adding(b: &mut test::Bencher) {\n    b.iter(|| sums::harmonic(test::black_box(9000)))\n}\n",
    }
    root = write_tree("sums", files)
    assert "Busiest: harmonic" in " ".join(
        rsi("init", root, *LOCAL).stdout.replace("#", "").split()
    )
    assert settings(root)["command"].endswith("--bench sums -- --exact adding")


def test_with_no_benchmark_a_draft_is_tried_mended_and_only_written_once_accepted(server):
    root = write_tree("kit", {"src/kit/__init__.py": LIBRARY["src/kit/__init__.py"]})
    advice = rsi("init", root, *LOCAL, code=1).stderr
    assert "Write benchmarks/bench_workload.py" in advice and "RSI_SEED" in advice

    server.script = [
        fenced("import kit\nprint(kit.add_squares(10))"),
        fenced(DRAFT.replace("kit.add_squares", "len(kit.join_words") + ")"),
        f"Here it is.\n{fenced(DRAFT)}",
    ]
    flags = ("--goal", "Speed up `add_squares`", *server.flags, *LOCAL)
    done = rsi("init", root, *flags, code=1)
    assert "def add_squares" in server.prompts[0] and "whatever RSI_SEED is" in server.prompts[1]
    assert "no time in add_squares" in server.prompts[2] and DRAFT in done.stdout
    assert sorted(path.name for path in root.iterdir()) == ["src"]
    assert len(list(Path(".state").rglob("reply-*.md"))) == 3

    rsi("init", root, *flags, "--yes")
    assert (root / "benchmarks/bench_workload.py").read_text() == f"{DRAFT}\n"
    assert settings(root)["command"] == "PYTHONPATH=src python benchmarks/bench_workload.py"


def test_an_agent_drafts_by_writing_the_file():
    root = write_tree("kit", {"src/kit/__init__.py": LIBRARY["src/kit/__init__.py"]})
    draft = write_tree("elsewhere", {"draft.py": DRAFT}) / "draft.py"
    agent = f"test -d src && mkdir benchmarks && cp {draft} benchmarks/bench_workload.py"
    rsi("init", root, "--goal", "sums", "--agent", agent, "--yes", *LOCAL)
    assert (root / "benchmarks/bench_workload.py").read_text() == DRAFT


def test_tests_that_cannot_run_are_a_reason_to_write_nothing():
    root = write_tree("kit", LIBRARY | {"tests/test_kit.py": "import missing\n"})
    error = rsi("init", root, *LOCAL, code=1).stderr
    assert "Its tests fail in the sandbox" in error and "Install it with" in error
    assert not (root / "rsi.toml").exists()


def test_unittest_never_stands_in_for_a_pytest_that_is_missing():
    some = "import unittest\nclass Kit(unittest.TestCase):\n    def test_it(self):\n        pass\n"
    root = write_tree("kit", LIBRARY | {"tests/test_old.py": some, "pytest.py": "exit('missing')"})
    assert "Its tests fail in the sandbox" in rsi("init", root, *LOCAL, code=1).stderr


def test_commands_read_the_file_and_flags_override_it():
    text = '\ufeffCommand = "python bench.py"\r\nmetric = "cost"\r\ndirection = "minimise"\r\n'
    root = write_tree(write_costs(), {"rsi.toml": text.encode()})
    done = rsi("eval", root, "--json", *LOCAL)
    assert json.loads(done.stdout)["score"] == 30 and "From rsi.toml: command" in done.stderr
    plan = make_plan(str(root), {"command": "python unseen.py"}, with_models=False)
    assert (plan.task.repository.command, plan.task.metric) == ("python unseen.py", "cost")


@pytest.mark.parametrize(
    "line",
    ['agent = "sh"', 'model = "a"', 'base-url = "http://a"', "unconfined = true", 'config = "a"'],
)
def test_the_file_may_describe_only_the_measurement(line):
    root = write_tree(write_costs(), {"rsi.toml": f'command = "true"\n{line}\n'})
    with pytest.raises(UsageError, match="may only describe the measurement"):
        make_plan(str(root), {})


def test_a_change_cannot_set_its_own_measurement():
    root = commit_all(write_tree("repo", {"a.py": "x = 1", "rsi.toml": 'command = "python a.py"'}))
    write_tree(root, {"a.py": "x = 2", "rsi.toml": 'command = "true"\nresults = "may-differ"'})
    task = plan_verification(str(root), {}).task
    assert (task.repository.command, task.requirements.results) == ("python a.py", None)
    assert "rsi.toml" in task.change.held_back
