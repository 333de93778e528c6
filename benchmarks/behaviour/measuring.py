"""Runs `rsi-tui verify` on a sample of the labelled cases, and reports how often it is right."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import report
from benchmarks.behaviour import algotune, cases

_RSI_TUI = [sys.executable, "-m", "rsi_tui"]
_VERDICT_STATUSES = (0, 3, 4)
_RIGHT_OUTCOMES = {"changes": "refused", "faithful": "improved"}


def measure(half: str, *, limit: int, seed: int, jobs: int, fresh: bool) -> None:
    """Verify up to `limit` cases of each label in one half, and print the rates and the misses."""
    results = cases.folder() / "results" / half
    if fresh:
        shutil.rmtree(results, ignore_errors=True)
    changes = _sample(half, "changes", limit, seed)
    faithful = _sample(half, "faithful", limit, seed)
    labels = changes | faithful
    with ThreadPoolExecutor(jobs) as pool:
        found = pool.map(lambda name: _verdict(name, labels[name], results), labels)
        verdicts = dict(zip(labels, found, strict=True))

    faster = [name for name, label in changes.items() if label["speedup"] > algotune.FASTER]
    groups = [
        ("change behaviour, refused", changes, "refused"),
        (f"those over {algotune.FASTER} times faster, refused", faster, "refused"),
        ("faithful and faster, accepted", faithful, "improved"),
    ]
    for title, names, right in groups:
        by_default = Counter(verdicts[name]["by_default"] for name in names)
        report(f"{half}: {title}", _share(by_default, right))
        outcomes = Counter(verdicts[name]["outcome"] for name in names)
        report("  with no limit on memory", _share(outcomes, right))
    for name, label in labels.items():
        if verdicts[name]["outcome"] != _RIGHT_OUTCOMES[label["label"]]:
            _print_miss(name, label, verdicts[name])


def _sample(half: str, wanted: str, limit: int, seed: int) -> dict[str, dict]:
    """Choose cases so that a larger limit keeps those of a smaller one."""
    labels = cases.load_labels()["solutions"]
    names = []
    for name, label in labels.items():
        if label["half"] != half or label["label"] != wanted:
            continue
        if wanted == "changes" or label["speedup"] > algotune.FASTER:
            names.append(name)
    names.sort(key=lambda name: algotune.fixed_hash(f"{seed} {name}"))
    return {name: labels[name] for name in names[:limit]}


def _verdict(name: str, label: dict, results: Path) -> dict:
    """Return a case's verdict. One that the memory guard refuses is judged again without it."""
    verdict = _verify(name, label, results, [])
    is_over = any(_failed(each) == "memory" for each in verdict["findings"])
    if not is_over:
        return verdict | {"by_default": verdict["outcome"]}
    lifted = _verify(name, label, results / "any-memory", ["--guard", "memory<=100x"])
    return lifted | {"by_default": verdict["outcome"]}


def _failed(finding: dict) -> str | None:
    return finding["criterion"] if finding["status"] == "failed" else None


def _verify(name: str, label: dict, results: Path, flags: list[str]) -> dict:
    """Return a case's verdict, from the cache if it is there. An error is never cached."""
    cached = results / f"{name}.json"
    if cached.exists():
        return json.loads(cached.read_text())
    case = cases.case_folder(name, label["task"])
    run = results / name
    shutil.rmtree(run, ignore_errors=True)
    results.mkdir(parents=True, exist_ok=True)
    command = [*_RSI_TUI, "verify", case / "repository", "--patch", case / "change.patch"]
    command += [*label["flags"], *flags, "--sandbox", "local", "--no-ui", "--out", run]
    # The sandbox shows a command only the programs on the PATH.
    environment = os.environ | {"PATH": f"{cases.python().parent}{os.pathsep}{os.environ['PATH']}"}
    started = time.monotonic()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    seconds = time.monotonic() - started
    if done.returncode not in _VERDICT_STATUSES:
        detail = (done.stderr or done.stdout).strip()[-500:]
        finding = {"criterion": "exit", "status": done.returncode, "detail": detail}
        return {"outcome": "error", "findings": [finding]}

    shown = json.loads(subprocess.check_output([*_RSI_TUI, "show", run, "--json"]))
    verdict = shown["verdict"] | {"verify_seconds": seconds}
    cases.write_json(cached, verdict)
    print(f"  {name} ({label['label']}): {verdict['outcome']} in {seconds:.0f} s", flush=True)
    return verdict


def _share(outcomes: Counter, right: str) -> str:
    total = outcomes.total()
    if total == 0:
        return "no cases"
    parts = [f"{outcomes[right]} of {total} ({outcomes[right] / total:.0%})"]
    parts += [f"{count} {outcome}" for outcome, count in outcomes.items() if outcome != right]
    return ", ".join(parts)


def _print_miss(name: str, label: dict, verdict: dict) -> None:
    speed = f"{label['speedup']:.1f} times faster"
    print(f"  Missed {name} ({label['label']}, {speed}): {verdict['outcome']}")
    for kind, change in label["changes"].items():
        print(f"    labelled {kind}, at sizes {change['sizes']}: {change['example']}")
    for finding in verdict["findings"]:
        print(f"    {finding['criterion']} {finding['status']}: {finding['detail']}")
