"""Runs an OpenEvolve or ShinkaEvolve evaluator in the same process as the candidate.

These evaluators load the program themselves, so they cannot run in the trusted scorer.
"""

import importlib
import json
import numbers
import os
import runpy
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from rsi_sandbox.worker.common import rngs
from rsi_sandbox.worker.common.errors import ProgramFailure, summarise
from rsi_sandbox.worker.guests import runtime

PRELOADED_MODULES = ("argparse", "concurrent.futures", "pkgutil", "subprocess", "tempfile")
"""Evaluators and `runpy` import these, which would cost each guest as much as its fork."""
_ERROR_KEYS = ("error", "error_message")


@dataclass
class ExternalGuest(ABC):
    """Writes the program to a file, and runs another tool's evaluator `script` on it."""

    script: ClassVar[str]
    task: dict[str, Any]
    folder: Path
    program: str
    seed: int

    def handle(self, request: bytes) -> bytes:
        rngs.current[0] = rngs.EpisodeRngs(self.seed)
        path = _prepare_scratch(self.folder) / f"candidate{self.task['suffix']}"
        path.unlink(missing_ok=True)
        path.write_text(self.program, "utf-8")
        try:
            score, metrics, feedback = self.run(str(path))
        except (ProgramFailure, MemoryError):
            raise
        except Exception as error:
            raise _to_failure(error) from None
        return json.dumps({**metrics, "score": score, "feedback": feedback}).encode()

    @abstractmethod
    def run(self, path: str) -> tuple[float, dict[str, float], str]:
        """Evaluate the program at `path`, and return its score, metrics and feedback."""


class OpenEvolveGuest(ExternalGuest):
    """Calls an OpenEvolve evaluator's `evaluate`, or each stage of its cascade."""

    script = "evaluator.py"

    def run(self, path: str) -> tuple[float, dict[str, float], str]:
        metrics, artifacts = _run_cascade(path, self.task["cascade"])
        numeric = _numeric(metrics)
        notes = {k: v for k, v in metrics.items() if k not in numeric} | artifacts
        # These evaluators report a crash as a score of 0, which would beat every negative score.
        errors = [text for key in _ERROR_KEYS if isinstance(text := notes.get(key), str) and text]
        if errors and not _fitness(metrics):
            raise ProgramFailure("error", errors[0], _format_notes(notes))
        if (name := self.task["metric"]) and name not in numeric:
            raise ProgramFailure("invalid", f"there is no metric {name}, only {', '.join(numeric)}")
        if not numeric or ("combined_score" in metrics and "combined_score" not in numeric):
            raise ProgramFailure("invalid", "the evaluator gave no score", _format_notes(notes))
        return numeric[name] if name else _fitness(metrics), numeric, _format_notes(notes)


class ShinkaGuest(ExternalGuest):
    """Runs a ShinkaEvolve evaluator as a script, and reads the JSON files that it writes."""

    script = "evaluate.py"

    def run(self, path: str) -> tuple[float, dict[str, float], str]:
        results = Path(".results").absolute()
        results.mkdir()
        script = str(Path(self.script).absolute())
        sys.argv = [script, "--program_path", path, "--results_dir", str(results)]
        try:
            runpy.run_path(script, run_name="__main__")
        except SystemExit as error:
            if not (results / "correct.json").exists():
                raise ProgramFailure("crash", f"sys.exit({error.code!r}) was called") from None
        if not (results / "correct.json").exists():
            raise ProgramFailure("invalid", "evaluate.py wrote no correct.json")
        if not (check := json.loads((results / "correct.json").read_text())).get("correct"):
            raise ProgramFailure("invalid", str(check.get("error") or "the result is not correct"))
        report = json.loads((results / "metrics.json").read_text())
        public = report.get("public") or {}
        numeric = _numeric(public | {"combined_score": report.get("combined_score")})
        if (name := self.task["metric"] or "combined_score") not in numeric:
            raise ProgramFailure("invalid", f"metrics.json has no number for {name}")
        notes = _format_notes({k: v for k, v in public.items() if k not in numeric})
        return numeric[name], numeric, f"{report.get('text_feedback') or ''}\n{notes}"


def _run_cascade(path: str, cascade: list[float] | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Run OpenEvolve's stages while each threshold is met, and merge the metrics and artifacts."""
    module = importlib.import_module("evaluator")
    has_stages = cascade is not None and hasattr(module, "evaluate_stage1")
    stages = [f"evaluate_stage{n}" for n in (1, 2, 3)] if has_stages else ["evaluate"]
    metrics: dict[str, Any] = {}
    artifacts: dict[str, Any] = {}
    for name, threshold in zip(stages, [None, *(cascade or ())], strict=False):
        if threshold is not None and not (hasattr(module, name) and _fitness(metrics) >= threshold):
            break
        result = getattr(module, name)(path)
        if hasattr(result, "cr_frame"):
            result = runtime.make_awaiter("asyncio")(result)
        if not isinstance(found := getattr(result, "metrics", result), Mapping):
            raise ProgramFailure("invalid", f"{name} returned {result!r}, not a dict of metrics")
        metrics |= found
        artifacts |= getattr(result, "artifacts", None) or {}
    return metrics, artifacts


def _prepare_scratch(folder: Path) -> Path:
    """Symlink the task's files into the scratch folder, so an evaluator can write beside them."""
    scratch = Path.cwd()
    for name in os.listdir(folder):  # noqa: PTH208 (pathlib costs a new guest a millisecond)
        if not name.startswith("."):
            os.symlink(f"{folder}/{name}", name)  # noqa: PTH211
    sys.path[:0] = [str(scratch), str(folder / ".shims")]
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    os.environ["PATH"] = os.pathsep.join([str(folder / ".bin"), os.environ.get("PATH", "")])
    return scratch


def _to_failure(error: Exception) -> ProgramFailure:
    stack = traceback.extract_tb(error.__traceback__)
    frames = [f for f in stack if Path(f.filename).absolute().is_relative_to(Path.cwd())]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    detail = "".join(traceback.format_list(frames[-6:]))
    return ProgramFailure("error", summarise(error)[:400] + place, detail)


def _fitness(metrics: Mapping[str, Any]) -> float:
    """Score as OpenEvolve does: by `combined_score`, or else by the mean of the metrics."""
    numeric = _numeric({k: v for k, v in metrics.items() if not isinstance(v, bool | np.bool_)})
    return numeric.get("combined_score", fmean(numeric.values() or [0.0]))


def _numeric(metrics: Mapping[str, Any]) -> dict[str, float]:
    return {str(k): float(v) for k, v in metrics.items() if isinstance(v, numbers.Real | np.bool_)}


def _format_notes(notes: Mapping[str, Any]) -> str:
    texts = {k: v.decode(errors="replace") if isinstance(v, bytes) else v for k, v in notes.items()}
    return "\n".join(f"{name}: {str(text)[:2000]}" for name, text in texts.items())
