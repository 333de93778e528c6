"""Finds out whether a repository's commands can use this machine's NVIDIA GPU."""

import shlex
import tempfile
from pathlib import Path

from rsi_engine.launching.scoring import evaluate_plan, plan_evaluation
from rsi_engine.util.errors import RunError

_PROBE = """\
import ctypes, sys
status = ctypes.CDLL("libcuda.so.1").cuInit(0)
sys.exit(f"the CUDA driver gave the error {status}" if status else 0)
"""


async def problem_in_sandbox(image: str | None) -> str | None:
    """Starts CUDA's driver in the sandbox, and says why that failed, if it did."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.py").touch()
        options = {"command": f"python3 -c {shlex.quote(_PROBE)}", "image": image}
        try:
            score = await evaluate_plan(plan_evaluation(folder, options), lambda _: None)
        except RunError as error:
            return str(error)
    return score.error
