"""Defines the kind of task that is an OpenEvolve folder.

The score is `combined_score`. Without one, it is the mean of the metrics, less booleans and
`database.feature_dimensions`. Artifacts go into prompts. Each stage of a cascade has the whole time
limit, and a program keeps its earlier score if a later stage fails.

These settings are used: `prompt.system_message`, `max_iterations`, `random_seed`,
`diff_based_evolution`, `max_code_length`, `evaluator.timeout`, `evaluator.cascade_*`,
`evaluator.parallel_evaluations`, `database.num_islands` and `database.feature_dimensions`. The run
lists the others, such as the models' weights, when it starts.

It differs from OpenEvolve in four ways:

- A crash, or a score of 0 with an `error`, is a failure, since a 0 would beat every negative score.
- A `combined_score` that is a NumPy `float32` counts in every stage.
- A failed evaluation is not retried.
- No model is asked to judge a program.
"""

import contextlib
import re
from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.config.spec import Evaluation
from rsi_engine.tasks.base import FOLDER_DEFAULTS, LoadedTask
from rsi_engine.tasks.external.base import ExternalTask
from rsi_engine.tasks.external.config import ExternalConfig, model_options
from rsi_engine.util.errors import RunError
from rsi_engine.util.machine import cores
from rsi_sandbox.protocol import Scoring
from rsi_sandbox.worker.common.reports import MEAN_OF

STARTS = ("initial_program", "init_program", "initial_prompt")
_DIVIDES_BY_RECORD = re.compile(rb"/ *(BENCHMARK|TARGET_VALUE)\b|\b(BENCHMARK|TARGET_VALUE) */")
_SETTINGS = {
    "random_seed": "seed",
    "evaluator.timeout": "timeout",
    "evaluator.parallel_evaluations": "concurrency",
    "database.num_islands": "islands",
}


class OpenEvolveTask(ExternalTask):
    """Scores `initial_program.*` and its descendants with the folder's `evaluator.py`."""

    scoring_kind = "openevolve"
    tool = "OpenEvolve"
    script = "evaluator.py"

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return (folder / "evaluator.py").exists() or any(folder.glob("initial_program.*"))

    @classmethod
    def load(cls, source: str, config: Path | None) -> LoadedTask:
        """Loads the folder, with the settings in `config` or else in the folder's own config."""
        folder = Path(source)
        files = cls.read_folder(folder, cls.script)
        theirs = ExternalConfig(config or config_in(folder))
        thresholds = theirs.take("evaluator.cascade_thresholds", tuple[float, ...], (0.5, 0.75))
        defaults = {"timeout": 300} | shared_options(theirs, is_asked_for=bool(config))
        proposals = theirs.take("max_iterations", int)
        task = msgspec.structs.replace(
            cls.read_spec(folder, *STARTS),
            description=theirs.take("prompt.system_message", str, "").strip(),
            cascade=thresholds if theirs.take("evaluator.cascade_evaluation", bool, True) else None,
            prefers_rewrites=not theirs.take("diff_based_evolution", bool, True),
            max_length=theirs.take("max_code_length", int),
            descriptors=theirs.take("database.feature_dimensions", tuple[str, ...], ()),
            notes=theirs.notes(),  # Last, since it lists the settings not taken above.
        )
        return LoadedTask.of_folder(task, files, defaults, proposals)

    def scoring(self, settings: Evaluation, files: dict[str, bytes]) -> Scoring:
        scoring = super().scoring(settings, files)
        return msgspec.structs.replace(scoring, features=self.spec.descriptors)

    def passes_record(self, metrics: dict[str, float]) -> bool:
        """Says whether a score is above 1, where the scorer divides by the best known result."""
        if metrics.get("combined_score", 0) <= 1:
            return False
        for name in (self.script, f"evaluator/{self.script}"):
            with contextlib.suppress(RunError):
                return bool(_DIVIDES_BY_RECORD.search(self._read_file(name)))
        return False

    def first_score_warnings(self, metrics: dict[str, float], feedback: str) -> list[str]:
        """Also warns if a stage failed, or if the score is only a mean of all the metrics."""
        warnings = super().first_score_warnings(metrics, feedback)
        failed = re.search(r"(?m)^Stage \d failed: .*", feedback)
        if failed:
            warnings.append(f"The start has only its earlier stages' score. {failed[0]}")
        if feedback.startswith(MEAN_OF):
            names = feedback.removeprefix(MEAN_OF).partition("\n")[0]
            mean = f"the score is the mean of {names}"
            warnings.append(f"There is no combined_score, so {mean}. --metric NAME picks one.")
        return warnings


def config_in(folder: Path) -> Path | None:
    """Returns the folder's config file. Of several, it is the one with the shortest name."""
    configs = folder.glob("config*.y*ml")
    return min(configs, key=lambda path: (len(path.stem), path.name), default=None)


def shared_options(theirs: ExternalConfig, *, is_asked_for: bool) -> dict[str, Any]:
    """Takes the settings that OpenEvolve and SkyDiscover name alike."""
    options = FOLDER_DEFAULTS | theirs.options(_SETTINGS)
    if "concurrency" in options:
        options["concurrency"] = min(int(options["concurrency"]), cores())
    if is_asked_for:  # Models cost money, so only a file given as `--config` may choose them.
        options |= model_options(theirs)
    return options
