"""How soon and how often `verify` shows a gain, beside pyperf and hyperfine at equal time.

The benchmark is a loop of about 0.3 s. The change halves it, cuts it by 5%, or only renames a
variable. Each peer then gets the time that `verify` took in all, and is skipped if it is not on
the PATH. Run this on a quiet machine.

TRIES    How many times each case is judged. Default: 10.
CASES    Any of 2x, 5% and none, with commas. Default: all.
PEERS    Any of pyperf and hyperfine, with commas, or nothing. Default: both.
"""

import json
import math
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import report
from support.repositories import PYTHON, commit_all, write_tree

_SECONDS = 0.3
_SHARES_OF_WORK = {"2x": 0.5, "5%": 0.95, "none": 1.0}
_TARGETS = {"2x": "within 20 s", "5%": "8 of 10, within 120 s", "none": "at most 1 in 20"}
_NO_GAIN_STATUS = 3
_VALUES_PER_PROCESS = 3  # This is pyperf's default, as is one more run to warm up.
_BENCH = "import work\n\nprint('result:', work.run())\n"
_WORK = """
def run():
    {name} = 0
    for step in range({steps}):
        {name} = ({name} + step) % 7
    return {name} >= 0
"""


def _write_version(folder: str, steps: int, name: str) -> Path:
    return write_tree(folder, {"bench.py": _BENCH, "work.py": _WORK.format(steps=steps, name=name)})


def _command(folder: Path) -> list[str]:
    return [*shlex.split(PYTHON), str(folder / "bench.py")]


def _run(*words: object) -> str:
    return subprocess.run([*map(str, words)], check=True, capture_output=True, text=True).stdout


def _steps_for_the_time() -> int:
    steps = 3_000_000
    folder = _write_version("calibration", steps, "total")
    times = []
    for _ in range(5):
        began = time.perf_counter()
        _run(*_command(folder))
        times.append(time.perf_counter() - began)
    return int(steps * _SECONDS / statistics.median(times))


def _verify(repository: Path, seed: int) -> bool:
    words = [sys.executable, "-m", "rsi_tui", "verify", repository, "--seed", seed, "--no-ui"]
    words += ["--command", f"{PYTHON} bench.py", "--sandbox", "local", "--unconfined"]
    done = subprocess.run([*map(str, words), "--out", "run"], capture_output=True, text=True)
    if done.returncode not in (0, _NO_GAIN_STATUS):
        sys.exit(f"verify ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    shutil.rmtree("run")
    return done.returncode == 0


def _pyperf(old: Path, new: Path, seconds: float) -> bool:
    """Says whether `compare_to` calls the change faster. It does so only if significant."""
    processes = max(round(seconds / _SECONDS / 2 / (_VALUES_PER_PROCESS + 1)), 2)
    for name, folder in (("old.json", old), ("new.json", new)):
        Path(name).unlink(missing_ok=True)
        flags = ["--quiet", "--processes", processes, "--loops", 1, "--output", name]
        _run("pyperf", "command", *flags, "--", *_command(folder))
    return "faster" in _run("pyperf", "compare_to", "old.json", "new.json")


def _hyperfine(old: Path, new: Path, seconds: float) -> bool:
    """Says whether the ratio that it prints, less its ±, is above 1. It has no test of its own."""
    runs = max(round(seconds / _SECONDS / 2), 2)
    commands = [shlex.join(_command(folder)) for folder in (old, new)]
    _run("hyperfine", "--shell=none", "--runs", runs, "--export-json", "times.json", *commands)
    before, after = json.loads(Path("times.json").read_text())["results"]
    spread = math.hypot(*(each["stddev"] / each["mean"] for each in (before, after)))
    return before["mean"] / after["mean"] * (1 - spread) > 1


_PEERS = {"pyperf": _pyperf, "hyperfine": _hyperfine}


def _installed_peers() -> list[str]:
    peers = []
    for name in filter(None, os.environ.get("PEERS", ",".join(_PEERS)).split(",")):
        if shutil.which(name):
            peers.append(name)
        else:
            report(name, "is not on the PATH, so it is skipped")
    return peers


def _measure(case: str, steps: int, peers: list[str], tries: int) -> None:
    fewer = int(steps * _SHARES_OF_WORK[case])
    old = _write_version(f"{fewer}/old", steps, "total")
    new = _write_version(f"{fewer}/new", fewer, "count")
    repository = commit_all(_write_version(f"{fewer}/repository", steps, "total"))
    shutil.copy(new / "work.py", repository)
    shown = dict.fromkeys(["verify", *peers], 0)
    times: dict[str, list[float]] = {tool: [] for tool in shown}
    for seed in range(tries):
        for tool in shown:
            began = time.perf_counter()
            if tool == "verify":
                shown[tool] += _verify(repository, seed)
            else:
                shown[tool] += _PEERS[tool](old, new, times["verify"][-1])
            times[tool].append(time.perf_counter() - began)
    for tool, count in shown.items():
        took = f"median {statistics.median(times[tool]):.0f} s, longest {max(times[tool]):.0f} s"
        target = _TARGETS[case] if tool == "verify" else ""
        report(f"{case}: {tool}", f"shows a gain in {count} of {tries}; {took}", target)


def main() -> None:
    steps = _steps_for_the_time()
    peers = _installed_peers()
    for case in os.environ.get("CASES", ",".join(_SHARES_OF_WORK)).split(","):
        _measure(case, steps, peers, int(os.environ.get("TRIES", 10)))
