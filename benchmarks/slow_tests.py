"""A search on a project whose tests take 30 s, against an earlier commit of rsi-tui.

A scripted model makes 20 proposals at once: 2 gain, 10 change nothing, 4 are slower and 4 are
wrong. The project has 20 modules, with a test file each. A test calls its module and then waits,
so that the tests take as long on any machine. Each side runs the real command, in Docker, with
default settings but for the operator, from its start to its verdict.

BASELINE names the commit (default: f80915e, which checks every proposal), or is `none`. Whatever
that commit imports must be installed.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from benchmarks import report
from support.model_server import ModelServer
from support.repositories import commit_all, edit, write_tree

_ROOT = Path(__file__).parent.parent
_MODULES = 20
_TEST_SECONDS = 30
_GAINS = (5, 13)
_SLOWER = (1, 8, 11, 17)
_WRONG = (3, 6, 15, 18)
_ONCE = "    return len(set(items))"
_AGAIN = "    return max(len(set(items)) for _ in range(200))"
_BENCH = """
    import importlib, os, random
    rng = random.Random(int(os.environ.get("RSI_SEED", 0)))
    modules = [importlib.import_module(f"kit.part{n}") for n in range(20)]
    lists = [[rng.randrange(10**6) for _ in range(300)] for _ in range(600)]
    print(sum(module.distinct(items) for module in modules for items in lists))
"""


def _project(name: str) -> Path:
    files = {"kit/__init__.py": "", "bench.py": _BENCH}
    for n in range(_MODULES):
        body = _AGAIN if n in _GAINS else _ONCE
        files[f"kit/part{n}.py"] = f"def distinct(items):\n{body}\n"
        files[f"tests/test_part{n}.py"] = f"""
            import time
            from kit.part{n} import distinct

            def test_distinct():
                for count in range(50):
                    assert distinct([*range(count), *range(count)]) == count
                time.sleep({_TEST_SECONDS / _MODULES})
        """
    return commit_all(write_tree(name, files))


def _proposal(n: int) -> str:
    path = f"kit/part{n}.py"
    if n in _GAINS:
        return edit(path, _AGAIN, _ONCE)
    if n in _SLOWER:
        return edit(path, _ONCE, _AGAIN)
    return edit(path, _ONCE, "    return len(items)" if n in _WRONG else "    return len({*items})")


def _search(name: str, source: Path) -> tuple[float, list[str]]:
    """Returns the run's seconds, and the files that its winner changes."""
    paths = os.pathsep.join(str(source / each) for each in (".", "engine", "sandbox"))
    variables = os.environ | {
        "PYTHONPATH": f"{paths}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"
    }
    rsi = [sys.executable, "-P", "-m", "rsi_tui"]
    words = ["run", str(_project(name)), "--no-ui", "--out", f"{name}-run", "--proposals", "20"]
    words += ["--command", f"{sys.executable} bench.py", "--operators", "edit"]
    words += ["--check", f"{sys.executable} -m pytest -q", "--max-repairs", "0"]
    with ModelServer() as server, Path(f"{name}.log").open("w") as log:
        server.script = [*map(_proposal, range(_MODULES)), ""]
        began = time.perf_counter()
        subprocess.run([*rsi, *words, *server.flags], env=variables, stdout=log, check=True)
        seconds = time.perf_counter() - began
    shown = subprocess.check_output([*rsi, "show", f"{name}-run", "--json"], env=variables)
    assert json.loads(shown)["verdict"]["improved"]
    patch = Path(f"{name}-run/best.patch").read_text().splitlines()
    return seconds, [line.removeprefix("+++ b/") for line in patch if line.startswith("+++ b/")]


def main() -> None:
    ours, files = _search("ours", _ROOT)
    report("this commit", f"{ours:.0f} s; the winner changes {', '.join(files)}")
    commit = os.environ.get("BASELINE", "f80915e")
    if commit == "none":
        return
    archive = subprocess.check_output(["git", "archive", commit], cwd=_ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall("source", filter="data")
    theirs, files = _search("baseline", Path("source").resolve())
    report(commit, f"{theirs:.0f} s; the winner changes {', '.join(files)}")
    report("sooner by", f"{theirs / ours:.1f}×", "4×")
