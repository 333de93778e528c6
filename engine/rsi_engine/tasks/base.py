"""What to improve, and how it is scored."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from rsi_engine.config.options import convert_known
from rsi_engine.config.spec import Evaluation, Models, Spec
from rsi_engine.util.errors import UsageError

SHIPPED = Path(__file__).with_name("shipped")
POLICY_DEFAULTS: dict[str, Any] = {"seeds": "0-31", "heldout_seeds": "1000-1099", "call_timeout": 5}
FOLDER_DEFAULTS: dict[str, Any] = {"seeds": "0", "heldout_seeds": "none"}


class TaskSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Stored in a run's first event. Its files are kept in the run's `task/` folder."""

    name: str
    kind: Literal["policy", "function", "openevolve", "shinka"]
    description: str = ""
    program: str | None = None
    """The starting program. None: a generic policy, built from the environment's spaces."""
    suffix: str = ".py"
    maximise: bool = True
    env_id: str = ""
    env_args: dict[str, Any] = {}
    allow_non_finite: bool = False
    holds_out_data: bool = False
    """Whether held-out seeds select other data, and all the rest are alike."""
    has_outside_code: bool = False
    """Whether it brings code that is not ours, which must not run unconfined unasked."""
    cautions: tuple[str, ...] = ()
    """Repeated in every summary."""
    notes: tuple[str, ...] = ()
    """Said once, at the start."""
    cascade: tuple[float, ...] | None = None
    """The scores that an OpenEvolve evaluator's second and third stages need."""
    metric: str | None = None
    prefers_rewrites: bool = False
    max_length: int | None = None
    descriptors: tuple[str, ...] = ()
    """Metrics that tell kinds of program apart."""

    def scoring_cautions(self, metrics: dict[str, float]) -> list[str]:
        """What the first score reveals."""
        if self.kind != "openevolve" or self.metric or "combined_score" in metrics:
            return []
        return [
            f"There is no combined_score, so the score is the mean of {', '.join(metrics)}. "
            "--metric NAME picks one."
        ]

    @property
    def is_foreign(self) -> bool:
        return self.kind in ("openevolve", "shinka")

    @property
    def language(self) -> str:
        """As a code fence or a highlighter names it."""
        return "python" if self.suffix == ".py" else self.suffix.lstrip(".")

    @property
    def sign(self) -> int:
        return 1 if self.maximise else -1


@dataclass(frozen=True)
class LoadedTask:
    task: TaskSpec
    files: dict[str, bytes]
    defaults: dict[str, Any]
    """Options of `run`, which the user's own override."""
    default_proposals: int | None = None


def checked_settings(settings: dict[str, Any], where: Path | None) -> dict[str, Any]:
    """So that an error names the file, and not a flag that the user never typed."""
    try:
        for kind in (Spec, Evaluation, Models):
            convert_known(kind, dict(settings))
    except UsageError as error:
        key, _, rest = str(error).removeprefix("--").partition(" ")
        raise UsageError(f"In {where}, {key.replace('-', '_')} {rest}") from None
    return settings
