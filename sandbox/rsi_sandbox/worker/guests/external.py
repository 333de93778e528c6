"""Runs another tool's scorer in the same process as the candidate.

These scorers load the program themselves, so they cannot run in the trusted process.
"""

import contextlib
import importlib
import json
import os
import runpy
import subprocess
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rsi_sandbox.worker.common import reports, rngs, serialization
from rsi_sandbox.worker.common.errors import ProgramFailure, summarise
from rsi_sandbox.worker.common.settings import BENCHMARK_FOLDER, PRIVATE_ROOT
from rsi_sandbox.worker.guests import given_value, runtime, task_copy
from rsi_sandbox.worker.guests.missing import MissingWatcher

PRELOADED_MODULES = ("argparse", "concurrent.futures", "pkgutil", "subprocess", "tempfile")
"""Evaluators and `runpy` import these, which would cost each guest as much as its fork."""
MISSING = b"?"  # This request asks which packages and tools were not found.
CALL = b"!"  # Before a name, this asks what that function of the program returns.


class ExternalGuest(ABC):
    """Writes the program into a copy of the task, and runs the task's scorer on it."""

    def __init__(self, task: dict[str, Any], folder: Path, program: str, seed: int) -> None:
        self.task = task
        self.seed = seed
        self._program = program
        self.is_alone = folder.is_relative_to(PRIVATE_ROOT)
        # Scorers expect real streams, with a buffer and a way to reconfigure them.
        sys.stdout = sys.stderr = os.fdopen(1, "w", 1, "utf-8", "replace", closefd=False)
        rngs.seed_globals(seed)
        copy = task_copy.enter_copy(folder, task["name"])
        self._above = copy.parent
        self.script = copy / task["script"]
        self.path = copy / f"rsi_candidate{task['suffix']}"
        self.path.write_text(program, "utf-8")
        os.chdir(self.script.parent)
        sys.path.insert(0, str(self.script.parent))
        self._missing = MissingWatcher(self._above)

    def handle(self, request: bytes) -> bytes:
        if request == MISSING:
            return self._missing.describe(self._program).encode(errors="replace")
        if request.startswith(given_value.SET_VALUE):
            return given_value.store(request)
        try:
            if request.startswith(CALL):
                function = runpy.run_path(str(self.path))[request.removeprefix(CALL).decode()]
                return serialization.encode(function())
            return json.dumps(self.run(request.decode())).encode()
        except (ProgramFailure, MemoryError):
            raise
        except Exception as error:
            raise self._to_failure(error) from None
        finally:
            with contextlib.suppress(OSError, ValueError):
                sys.stdout.flush()

    @abstractmethod
    def run(self, step: str) -> object:
        """Runs one step of the scorer, and returns its result as plain data."""

    def _to_failure(self, error: Exception) -> ProgramFailure:
        stack = traceback.extract_tb(error.__traceback__)
        frames = [f for f in stack if Path(f.filename).absolute().is_relative_to(self._above)]
        place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
        detail = "".join(traceback.format_list(frames[-6:]))
        if isinstance(error, subprocess.CalledProcessError) and error.stderr:
            detail += reports.format_notes({"stderr": error.stderr})
        return ProgramFailure("error", summarise(error)[:400] + place, detail)


class CascadeGuest(ExternalGuest):
    """Calls a function of an OpenEvolve or SkyDiscover `evaluator.py`: `evaluate`, or a stage."""

    def run(self, step: str) -> dict[str, Any] | None:
        """Returns None if there is no such function."""
        function = getattr(importlib.import_module(self.script.stem), step, None)
        if not function:
            return None
        result = function(str(self.path))
        if hasattr(result, "cr_frame"):
            result = runtime.make_awaiter("asyncio")(result)
        metrics = getattr(result, "metrics", result)
        if not isinstance(metrics, Mapping):
            raise ProgramFailure("invalid", f"{step} returned {result!r}, not a dict of metrics")
        numbers = _numbers(metrics)
        notes = {str(k): v for k, v in metrics.items() if str(k) not in numbers}
        notes |= getattr(result, "artifacts", None) or {}
        messages = [notes.get("error"), notes.get("error_message")]
        errors = [each for each in messages if isinstance(each, str)]
        return {
            "metrics": numbers,
            "flags": [str(k) for k, v in metrics.items() if isinstance(v, bool)],
            "plain": [str(k) for k, v in metrics.items() if isinstance(v, int | float)],
            "has_score": "combined_score" in metrics,
            "error": next(filter(None, errors), ""),
            "notes": reports.format_notes(notes),
        }


class ShinkaGuest(ExternalGuest):
    """Runs a ShinkaEvolve evaluator as a script, and reads the JSON files that it writes."""

    def run(self, step: str) -> reports.Reported:
        results = Path(".results").absolute()
        results.mkdir(exist_ok=True)
        (results / "correct.json").unlink(missing_ok=True)
        flags = ["--program_path", str(self.path), "--results_dir", str(results)]
        sys.argv = [str(self.script), *flags]
        try:
            runpy.run_path(str(self.script), run_name="__main__")
        except SystemExit as error:
            if not (results / "correct.json").exists():
                raise ProgramFailure("crash", f"sys.exit({error.code!r}) was called") from None
        if not (results / "correct.json").exists():
            raise ProgramFailure("invalid", "evaluate.py wrote no correct.json")
        check = json.loads((results / "correct.json").read_text())
        if not check.get("correct"):
            raise ProgramFailure("invalid", str(check.get("error") or "the result is not correct"))
        report = json.loads((results / "metrics.json").read_text())
        public = report.get("public") or {}
        numbers = _numbers(public | {"combined_score": report.get("combined_score")})
        score = reports.pick(numbers, self.task["metric"] or "combined_score")
        notes = reports.format_notes({k: v for k, v in public.items() if k not in numbers})
        feedback = report.get("text_feedback") or ""
        feedback = "\n".join(map(str, feedback)) if isinstance(feedback, list) else feedback
        return reports.Reported(score, numbers, f"{feedback}\n{notes}")


class ScriptGuest(ExternalGuest):
    """Runs a SkyDiscover `evaluate.sh` on this machine's tools, in place of the task's image."""

    def run(self, step: str) -> reports.Reported:
        folder = self.script.parent
        script = self.script.read_bytes()
        if self.is_alone:
            task_copy.copy_folder(folder, BENCHMARK_FOLDER)
            folder = BENCHMARK_FOLDER
        else:
            self.script.write_bytes(script.replace(bytes(BENCHMARK_FOLDER), b"$RSI_BENCHMARK"))
            os.environ["RSI_BENCHMARK"] = str(folder)
        mode = "test" if self.seed in self.task["test_seeds"] else "train"
        shell = [] if script.startswith(b"#!") else ["sh"]
        command = [*shell, str(folder / self.script.name), str(self.path), mode]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        print(done.stderr, end="")
        arguments = done.returncode, done.stdout, done.stderr, self.task["metric"]
        return reports.read_skydiscover(*arguments)


def _numbers(metrics: Mapping[Any, Any]) -> dict[str, float]:
    """Keeps each value that is one number, be it an array's or a tensor's, or a score as text."""
    numbers = {}
    for name, value in metrics.items():
        with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
            if name == "combined_score" or not isinstance(value, str | bytes):
                numbers[str(name)] = float(value.item() if isinstance(value, np.ndarray) else value)
    return numbers
