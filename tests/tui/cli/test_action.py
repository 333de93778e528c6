"""Runs the GitHub Action's judging step as a runner would, with this Python's rsi-tui."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import yaml

from support.repositories import COST_FLAGS, git, write_costs, write_tree

ACTION = Path(__file__).parents[3] / ".github" / "actions" / "verify"


def run_step(root, **inputs):
    action = yaml.safe_load((ACTION / "action.yml").read_text())
    inputs = {name: each["default"] for name, each in action["inputs"].items()} | inputs
    step = action["runs"]["steps"][-1]
    variables = {
        name: inputs[text.strip("${} ").removeprefix("inputs.")]
        for name, text in step["env"].items()
    }
    runner = Path("runner").absolute()
    if not runner.exists():
        (runner / "rsi-tui").mkdir(parents=True)
        (runner / "rsi-tui" / "venv").symlink_to(sys.prefix)
    variables |= {"RUNNER_TEMP": runner, "GITHUB_ACTION_PATH": ACTION}
    variables |= {"GITHUB_STEP_SUMMARY": runner / "summary", "GITHUB_OUTPUT": runner / "output"}
    return subprocess.run(
        ["bash", "-ec", step["run"]],
        cwd=root,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


def test_the_report_goes_to_the_summary_and_a_refusal_fails_the_job():
    root = write_costs()
    base = git(root, "rev-parse", "HEAD").strip()
    words = [
        word
        for name in ("command", "check", "metric", "direction")
        for word in (f"--{name}", COST_FLAGS[name])
    ]
    flags = shlex.join([*words, "--sandbox", "local", "--unconfined"])
    write_tree(root, {"lib/a.py": "COST = 1\ndef answer():\n    return 42\n"})
    git(root, "commit", "--quiet", "--all", "--message", "Lower the cost")
    done = run_step(root, base=base, flags=flags)
    assert done.returncode == 0, done.stdout + done.stderr
    summary = Path("runner/summary").read_text()
    assert summary.startswith("# Improved") and "- Lower the cost" in summary
    assert Path("runner/output").read_text().startswith("outcome=improved\nreport=/")

    write_tree(root, {"lib/a.py": "COST = 1\ndef answer():\n    return 41\n"})
    assert run_step(root, base=base, flags=flags).returncode == 4
    assert "# Refused" in Path("runner/summary").read_text()
    assert "fetch-depth: 0" in run_step(root, base="0" * 40).stdout
