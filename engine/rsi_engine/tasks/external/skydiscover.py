"""Defines the kind of task that is a SkyDiscover folder.

A plain `evaluator.py` scores as under OpenEvolve, with SkyDiscover's two stages and defaults.
Otherwise `evaluator/Dockerfile` is built once, unless `--image` replaces it, and
`evaluator/evaluate.sh` scores each program in a new container. The search uses `train` mode, and
`test` mode gives the held-out score if the script reads its mode.

If the image cannot be built, or with `--sandbox local`, the run says so and scores with this
machine's packages. Benchmarks that fetch their problem with a resolver are not supported.
"""

import re
from pathlib import Path

import msgspec

from rsi_engine.config.spec import Evaluation
from rsi_engine.tasks.base import LoadedTask
from rsi_engine.tasks.external.config import ExternalConfig
from rsi_engine.tasks.external.openevolve import STARTS, OpenEvolveTask, config_in, shared_options
from rsi_engine.util.files import read_text
from rsi_sandbox.protocol import Scoring, TaskImage

_SCRIPT = "evaluator/evaluate.sh"
_MODULE = "evaluator/evaluator.py"
_OWN_WORDS = re.compile(r"(?m)^(diff_based_generation|max_solution_length) *:|^from skydiscover\b")
_USES_MODE = re.compile(r"(?m)^[^#\n]*(\$\{?[2@*]|\bshift\b)")
_TEST_SEED = "1000"


class SkyDiscoverTask(OpenEvolveTask):
    """Scores with a plain `evaluator.py`, or else with the script and the image in `evaluator/`."""

    scoring_kind = "skydiscover"
    tool = "SkyDiscover"

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        """Tells its folders from OpenEvolve's by `evaluator/`, or by words that only it uses."""
        plain = folder / cls.script
        if not plain.is_file():
            return (folder / _SCRIPT).is_file() or (folder / _MODULE).is_file()
        paths = [plain, config_in(folder)]
        return any(_OWN_WORDS.search(read_text(path)) for path in paths if path)

    @classmethod
    def load(cls, source: str, config: Path | None) -> LoadedTask:
        """Loads the folder. A script's test mode, if it has one, gives the held-out score."""
        folder = Path(source)
        script = next(name for name in (cls.script, _SCRIPT, _MODULE) if (folder / name).is_file())
        files = cls.read_folder(folder, script)
        theirs = ExternalConfig(config or config_in(folder))
        defaults = {"timeout": 360} | shared_options(theirs, is_asked_for=bool(config))
        proposals = theirs.take("max_iterations", int)
        # It has two stages at most, and a script has none.
        threshold = theirs.take("evaluator.cascade_thresholds", tuple[float, ...], (0.3,))[:1]
        has_stages = theirs.take("evaluator.cascade_evaluation", bool, True) and script != _SCRIPT
        has_test_mode = script == _SCRIPT and bool(_USES_MODE.search(read_text(folder / script)))
        task = msgspec.structs.replace(
            cls.read_spec(folder, *STARTS),
            description=theirs.take("prompt.system_message", str, "").strip(),
            cascade=threshold if has_stages else None,
            prefers_rewrites=not theirs.take("diff_based_generation", bool, True),
            max_length=theirs.take("max_solution_length", int),
            has_test_mode=has_test_mode,
            notes=theirs.notes(),  # Last, since it lists the settings not taken above.
        )
        if has_test_mode:
            defaults["heldout_seeds"] = _TEST_SEED
        return LoadedTask.of_folder(task, files, defaults, proposals)

    def scoring(self, settings: Evaluation, files: dict[str, bytes]) -> Scoring:
        """Chooses among the folder's scorers, and adds the image that its script expects."""
        scoring = super().scoring(settings, files)
        if self.script in files:
            return scoring
        if _SCRIPT not in files:
            return msgspec.structs.replace(scoring, script=_MODULE)
        if not settings.base_image:
            scoring = msgspec.structs.replace(scoring, image=TaskImage(context="evaluator/"))
        if self.spec.has_test_mode:
            scoring = msgspec.structs.replace(scoring, test_seeds=settings.heldout_seeds or ())
        # Without the image, the function is far quicker than the script, but it has no test mode.
        has_function = re.search(rb"(?m)^(async )?def evaluate\(", files.get(_MODULE, b""))
        if has_function and not self.spec.has_test_mode:
            return msgspec.structs.replace(scoring, script=_MODULE)
        return msgspec.structs.replace(scoring, kind="skydiscover-script", script=_SCRIPT)
