"""Defines the record of a task that a run stores. `rsi_engine.tasks` gives it behaviour."""

from pathlib import PurePath
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rsi_engine.config.change import Change
from rsi_engine.config.repository import Repository
from rsi_engine.config.requirements import Requirements
from rsi_engine.config.space import Space
from rsi_engine.util.words import some


def language_of(suffix: str) -> str:
    """Names the language of a file's suffix, as a code fence does."""
    return {".py": "python", ".patch": "diff"}.get(suffix, suffix.lstrip("."))


class TaskSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Says what to improve. Stored runs depend on these names."""

    name: str
    kind: str  # The key of the task's class in `tasks.registry.TASK_KINDS`.
    description: str = ""
    program: str | None = None
    """The starting program. If None, a generic policy is built from the environment's spaces."""
    suffix: str = ".py"
    maximise: bool = True
    env_id: str = ""
    env_args: dict[str, Any] = {}
    allow_non_finite: bool = False
    holds_out_data: bool = False
    """Whether held-out seeds select different data, while all other seeds select the same."""
    has_outside_code: bool = False
    """Whether the task brings code that is not ours, which may not run unconfined unasked."""
    cautions: tuple[str, ...] = ()  # Warnings that every summary of the run repeats.
    notes: tuple[str, ...] = ()  # Messages that are shown once, when the run starts.
    cascade: tuple[float, ...] | None = None
    """The scores needed to reach an OpenEvolve evaluator's second and third stages."""
    metric: str | None = None
    prefers_rewrites: bool = False
    prefers_new: bool = False  # Whether to begin with new programs, though the start works.
    max_length: int | None = None
    descriptors: tuple[str, ...] = ()
    """The metrics by which the AlphaEvolve search tells kinds of program apart."""

    instances: tuple[str, ...] = ()
    """The fixed cases that the search sees. The engine's seeds are then indices of `names`."""
    validation: tuple[str, ...] = ()
    heldout: tuple[str, ...] = ()

    mounted: dict[str, str] = {}
    """Maps a name in the task's folder to data that was too large to copy into the run."""
    with_keys: dict[str, str] = {}
    """Maps each file that holds a key to the user's own file. The run's copy has a mask instead."""
    has_test_mode: bool = False  # Whether held-out seeds run a SkyDiscover script's `test` mode.
    solution_path: str | None = None  # Where a Harbor task's tests look for the program.
    program_path: str | None = None  # The user's file that the starting program was read from.
    repository: Repository | None = None
    """If set, each program is a patch to the snapshot of a repository, and the start is empty."""
    requirements: Requirements = Requirements()
    change: Change | None = None  # If set, the run judges this change, and searches for none.
    space: Space = Space()  # The settings that `tune` sets, if it searches for hyperparameters.

    @property
    def names(self) -> tuple[str, ...]:
        """Returns the name of every instance, in the order of their seeds."""
        return self.instances + self.validation + self.heldout

    @property
    def opening_notes(self) -> tuple[str, ...]:
        """Returns all that is said once, when the run starts."""
        if not self.with_keys:
            return self.notes
        files = some(list(self.with_keys))
        return (*self.notes, f"The keys in {files} are masked in all that is sent or kept.")

    @property
    def has_holdout(self) -> bool:
        """Says whether held-out seeds run another command, which only the start and winner get."""
        return self.has_test_mode or bool(self.repository and self.repository.holdout)

    @property
    def validation_seeds(self) -> range:
        """Returns the seeds that stand for the validation instances."""
        return range(len(self.instances), len(self.instances) + len(self.validation))

    def name_of(self, seed: int | None) -> str | int | None:
        """Returns what the scorer is given for a seed: the instance's name, or the seed itself."""
        return self.names[seed] if self.instances and seed is not None else seed

    def protecting(
        self, files: dict[str, str], unlocked: tuple[str, ...], caches: tuple[str, ...]
    ) -> "TaskSpec":
        """Returns the task as it is once the start has been watched."""
        assert self.repository
        repository = replace(
            self.repository,
            protected=self.repository.protected | files,
            unlocked=(*self.repository.unlocked, *unlocked),
            caches=(*self.repository.caches, *caches),
        )
        change = self.change and self.change.protecting(files, unlocked)
        settings = tuple(each for each in self.space.settings if each.path not in files)
        space = replace(self.space, settings=settings)
        return replace(self, repository=repository, change=change, space=space)

    @property
    def file_name(self) -> str:
        """Returns the name of the one file that a task without a repository improves."""
        return PurePath(self.program_path or f"program{self.suffix}").name

    @property
    def language(self) -> str:
        """Names the program's language as a code fence or a syntax highlighter does."""
        return language_of(self.suffix)

    @property
    def measure(self) -> str:
        """Names what the score is, for a sentence."""
        return self.metric or ("wall time" if self.repository else "score")

    @property
    def direction(self) -> str:
        """Says which way the score should go, as `--direction` does."""
        return "maximise" if self.maximise else "minimise"

    @property
    def sign(self) -> int:
        """Returns what a score is multiplied by, so that higher is better."""
        return 1 if self.maximise else -1
