"""Defines the kind of task that is an OpenEvolve folder, which needs no changes."""

import os
from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.llm.providers import PROVIDERS
from rsi_engine.tasks.base import FOLDER_DEFAULTS, LoadedTask, Task
from rsi_engine.tasks.external import ExternalConfig, read_external_task
from rsi_engine.tasks.files import read_files
from rsi_engine.util.errors import UsageError

_SETTINGS = {
    "random_seed": "seed",
    "evaluator.timeout": "timeout",
    "evaluator.parallel_evaluations": "concurrency",
    "database.num_islands": "islands",
}
_MODEL_SETTINGS = {
    "llm.temperature": "temperature",
    "llm.max_tokens": "max_tokens",
    "llm.timeout": "model_timeout",
}


class OpenEvolveTask(Task):
    """Scores `initial_program.*` and its descendants with the folder's `evaluator.py`."""

    scoring_kind = "openevolve"
    is_external = True

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return (folder / "evaluator.py").exists() or any(folder.glob("initial_program.*"))

    @classmethod
    def load(cls, source: str, config: Path | None) -> LoadedTask:
        folder = Path(source)
        found = sorted(folder.glob("config*.y*ml"), key=lambda path: (len(path.stem), path.name))
        theirs = ExternalConfig(config or next(iter(found), None))
        thresholds = theirs.take("evaluator.cascade_thresholds", tuple[float, ...], (0.5, 0.75))
        defaults = FOLDER_DEFAULTS | {"timeout": 300} | theirs.options(_SETTINGS)
        if "concurrency" in defaults:
            defaults["concurrency"] = min(int(defaults["concurrency"]), os.cpu_count() or 1)
        if config:  # Models cost money, so only a file given as `--config` may choose them.
            defaults |= _model_options(theirs)
        proposals = theirs.take("max_iterations", int)
        task = msgspec.structs.replace(
            read_external_task(folder, "OpenEvolve", "openevolve", "initial_program", "evaluator"),
            description=theirs.take("prompt.system_message", str, "").strip(),
            cascade=thresholds if theirs.take("evaluator.cascade_evaluation", bool, True) else None,
            prefers_rewrites=not theirs.take("diff_based_evolution", bool, True),
            max_length=theirs.take("max_code_length", int),
            descriptors=theirs.take("database.feature_dimensions", tuple[str, ...], ()),
            notes=tuple(theirs.notes()),  # Last, since it lists the settings not taken above.
        )
        return LoadedTask(task, read_files(folder), defaults, proposals)

    def first_score_warnings(self, metrics: dict[str, float]) -> list[str]:
        if self.spec.metric or "combined_score" in metrics:
            return []
        mean = f"the score is the mean of {', '.join(metrics)}"
        return [f"There is no combined_score, so {mean}. --metric NAME picks one."]


def _model_options(config: ExternalConfig) -> dict[str, Any]:
    """Reads the config's models, but never its `api_key`: a file must not send a key anywhere."""
    url = config.take("llm.api_base", str, PROVIDERS["openai"].url).rstrip("/")
    listed = config.take("llm.models", list[dict[str, Any]], [])
    names = [str(each["name"]) for each in listed if each.get("name") and each.get("weight") != 0]
    url, *others = {str(each.get("api_base") or url).rstrip("/") for each in listed} or {url}
    if others:
        advice = "Use --model provider/name."
        raise UsageError(f"The models in {config.path} have several URLs. {advice}")
    for rank in ("primary", "secondary"):
        name = config.take(f"llm.{rank}_model", str)
        if config.take(f"llm.{rank}_model_weight", float) != 0 and name:
            names.append(name)
    models = {"model": names, "base_url": url}
    if provider := next((name for name, each in PROVIDERS.items() if each.url == url), None):
        models = {"model": [f"{provider}/{name}" for name in names]}
    return config.options(_MODEL_SETTINGS) | (models if names else {})
