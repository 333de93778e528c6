"""Describes a study, which is a training run or a lab, and the job that its process is given."""

from typing import Annotated, Any, Literal

from msgspec import Struct

from rsi_engine.config.options import About
from rsi_engine.config.seeds import parse_seeds
from rsi_engine.config.spec import Evaluation, Seeds, SmallCount


class Study(Struct, frozen=True, kw_only=True):
    """Says which algorithm or lab to run, and how. It is stored in the run's first event."""

    kind: Literal["train", "lab"]
    name: str  # The name of the algorithm or of the lab.
    seeds: Annotated[
        Seeds, About("One learner for each. Default: 0-7, or the lab's own.", "SEEDS", parse_seeds)
    ] = ()
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], About("Where updates run.")] = "auto"
    threads: Annotated[SmallCount, About("CPU threads. More help only wide networks.", "N")] = 1
    settings: dict[str, Any] = {}


class StudyJob(Struct):
    """Holds what the engine passes, as JSON, to the process that runs a study."""

    study: Study
    env_id: str
    evaluation: Evaluation
    checkpoint: str | None  # The name of the file to resume from.
