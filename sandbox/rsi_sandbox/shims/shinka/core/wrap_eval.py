"""Imitates `shinka.core.wrap_eval`, so that ShinkaEvolve evaluators run unchanged."""

import importlib.util
import json
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any


def run_shinka_eval(
    program_path: str,
    results_dir: str,
    experiment_fn_name: str,
    num_runs: int,
    get_experiment_kwargs: Callable[[int], dict[str, Any]] | None = None,
    aggregate_metrics_fn: Callable[[list[Any]], dict[str, Any]] | None = None,
    validate_fn: Callable[[Any], tuple[bool, str | None]] | None = None,
    *_plots: object,
    run_workers: int = 1,
    **_optimisations: object,
) -> tuple[dict[str, Any], bool, str | None]:
    """Run the experiment and write its results, ignoring options that do not affect the score."""
    errors = list[str]()
    results = []
    metrics: dict[str, Any] = {"combined_score": 0.0}
    try:
        began = time.perf_counter()
        for run in range(num_runs):
            if run == 0 or run_workers > 1:  # Each of ShinkaEvolve's workers loads it anew.
                experiment = getattr(load_program(program_path), experiment_fn_name)
            arguments = get_experiment_kwargs(run) if get_experiment_kwargs else {"seed": run + 1}
            results.append(experiment(**arguments))
            is_valid, message = validate_fn(results[-1]) if validate_fn else (True, None)
            if not is_valid:
                errors.append(f"Validation failed: {message}")
        seconds = (time.perf_counter() - began) / max(num_runs, 1)
        metrics = aggregate_metrics_fn(results) if aggregate_metrics_fn else {}
        metrics.pop("extra_data", None)
        metrics |= {"execution_time_mean": seconds, "num_valid_runs": num_runs - len(errors)}
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" (line {frame.lineno})" for frame in frames if frame.filename == program_path]
        errors.insert(0, f"{type(error).__name__}: {error}{''.join(lines[-1:])}")
    first_error = errors[0] if errors else None
    save_json_results(results_dir, metrics, not errors, first_error)
    return metrics, not errors, first_error


def save_json_results(
    results_dir: str,
    metrics: dict[str, Any],
    correct: bool,
    error: str | None = None,
    verbose: bool = True,
) -> None:
    folder = Path(results_dir)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "correct.json").write_text(json.dumps({"correct": correct, "error": error}))
    (folder / "metrics.json").write_text(json.dumps(metrics, default=_to_json))


def load_program(program_path: str) -> Any:
    spec = importlib.util.spec_from_file_location("program", program_path)
    assert spec and spec.loader
    module = sys.modules["program"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _to_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
