"""Describes a study, which is a training run or a lab, and the job that its process is given."""

from enum import Enum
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
    threads: Annotated[
        SmallCount, About("Threads for each process. Only wide networks gain.", "N")
    ] = 1
    settings: dict[str, Any] = {}
    is_open_ended: bool = False  # Whether it trains until its minutes are used, past its steps.


class StudyJob(Struct):
    """Holds what the engine passes, as JSON, to the process that runs a study."""

    study: Study
    env_id: str
    evaluation: Evaluation
    checkpoint: str | None  # The name of the file to resume from.
    # Only training runs use the fields below.
    steps: int = 0  # How far each learner trains in all.
    until: float | None = None  # The score at which training stops.
    candidates: int = 0  # How many policies earlier reports have handed over.
    reported_steps: tuple[int, ...] = ()  # Each learner's steps at the last of those reports.


class StudyCommand(bytes, Enum):
    """Lists the bytes that the engine writes to a study's process, to steer it."""

    PAUSE = b"p"
    GO_ON = b"g"
    STOP = b"s"  # Save a checkpoint, and stop.
    TIME_IS_UP = b"t"  # Finish with what there is.
