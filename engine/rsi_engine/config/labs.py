"""Lists the experiments that `rsi-tui lab` can run, and defines their settings."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Struct

from rsi_engine.config.options import About
from rsi_engine.config.spec import SANDBOXES

_Suite = Literal["published", "harder"]
_PUBLISHED_HELP = "The published protocol: 6 seeds, 75 episodes, 3 timings, clipped rewards."
_FROM_RUN = About("Train on this stored run too.", "RUN", repeatable=True, flag="from-run")


class CodeLabSettings(Struct, frozen=True, kw_only=True):
    """Holds the options of `lab codelab`."""

    suite: Annotated[_Suite, About("In the harder one, the best edits vary.")] = "published"
    published: Annotated[bool, About(_PUBLISHED_HELP)] = False
    factorial: Annotated[bool, About("Every mix of target, Double and dueling: 12 arms.")] = False
    sandbox: Annotated[str, About("Where programs run.", choices=SANDBOXES)] = "auto"


class ControllerSettings(Struct, frozen=True, kw_only=True):
    """Holds the options of `lab controller`."""

    train: Annotated[bool, About("Train new weights, and judge those.")] = False
    from_runs: Annotated[tuple[str, ...], _FROM_RUN] = ()


class Lab(NamedTuple):
    """Describes one lab to the command line and the planner."""

    description: str
    default_seed_count: int
    settings: type[Struct] | None = None


LABS = {
    "codelab": Lab(
        "A DQN picks the edits that speed up a nearest-neighbour search.", 32, CodeLabSettings
    ),
    "controller": Lab(
        "Who should say when to restart: a DQN, rules or a Luby schedule.", 4, ControllerSettings
    ),
    "bandit": Lab("Four ways to explore ten arms.", 200),
    "gridworld": Lab("Value iteration and Q-learning beside a row of pits.", 20),
    "dqn": Lab("What replay and a target network each add.", 16),
    "reinforce": Lab("What a baseline and the batch size change.", 8),
    "ppo": Lab("When the clip matters.", 3),
}


def settings_by_lab() -> dict[str, type[Struct]]:
    """Returns the settings struct of each lab that has options of its own."""
    return {name: lab.settings for name, lab in LABS.items() if lab.settings}
