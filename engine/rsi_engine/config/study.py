"""What `train` and `lab` can be asked. This module loads no torch."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from rsi_engine.config.options import About
from rsi_engine.config.seeds import parse_seeds
from rsi_engine.config.spec import Amount, Count, Seeds, Share, Size, SmallCount

LABS = {
    "codelab": "A DQN picks the edits that speed up a nearest-neighbour search.",
    "controller": "Who should pick the operator: a DQN, a bandit or a fixed mix.",
    "bandit": "Four ways to explore ten arms.",
    "gridworld": "Value iteration and Q-learning beside a row of pits.",
    "dqn": "What replay and a target network each add.",
    "reinforce": "What a baseline and the batch size change.",
    "ppo": "When the clip matters.",
}


def _parse_widths(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\s*[1-9]\d{0,3}(\s*[,x×]\s*[1-9]\d{0,3}){0,7}\s*", text):
        raise ValueError(f"{text!r} is not up to 8 widths from 1 to 9999, such as 64,64")
    return tuple(map(int, re.findall(r"\d+", text)))


Widths = Annotated[tuple[int, ...], About("The widths of the hidden layers.", "N,N", _parse_widths)]
Rate = Annotated[Amount, About("Adam's learning rate.", "X")]
Discount = Annotated[Share, About("The discount.", "X")]


class Study(Struct, frozen=True, kw_only=True):
    """A training run or a lab. It is stored in the run's first event."""

    kind: Literal["train", "lab"]
    name: str
    """The algorithm's, or the lab's."""
    seeds: Annotated[
        Seeds, About("One learner for each. Default: 0-7, or the lab's own.", "SEEDS", parse_seeds)
    ] = ()
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], About("Where updates run.")] = "auto"
    threads: Annotated[SmallCount, About("CPU threads. More help only wide networks.", "N")] = 1
    settings: dict[str, Any] = {}


class Training(Struct, frozen=True, kw_only=True):
    algo: Annotated[Literal["dqn", "reinforce", "actor-critic", "ppo"], About("What learns.")] = (
        "dqn"
    )


class _Settings(Struct, frozen=True, kw_only=True):
    steps: Annotated[Count, About("Environment steps for each learner.", "N")] = 50_000
    gamma: Discount = 0.99


class DqnSettings(_Settings, frozen=True, kw_only=True):
    """The defaults are RL Baselines3 Zoo's for CartPole."""

    hidden: Widths = (256, 256)
    lr: Rate = 2.3e-3
    batch_size: Annotated[
        Annotated[int, Meta(ge=1, le=2**16)], About("Transitions in an update.", "N")
    ] = 64
    buffer: Annotated[Count, About("Transitions that replay keeps.", "N")] = 100_000
    warmup: Annotated[Size, About("Transitions before the first update.", "N")] = 1000
    train_every: Annotated[Count, About("On average, one update for this many steps.", "N")] = 2
    burst: Annotated[
        Annotated[int, Meta(ge=1, le=4096)], About("Steps between bursts of updates.", "N")
    ] = 256
    target: Annotated[Literal["hard", "soft", "none"], About("The kind of target network.")] = (
        "hard"
    )
    target_every: Annotated[Count, About("Updates between copies to a hard target.", "N")] = 128
    tau: Annotated[Share, About("How far a soft target moves at each update.", "X")] = 0.02
    double: Annotated[bool, About("Double DQN.")] = False
    dueling: Annotated[bool, About("A dueling head.")] = False
    no_replay: Annotated[bool, About("Learn from the latest transitions only.")] = False
    loss: Annotated[Literal["huber", "mse"], About("The loss.")] = "huber"
    max_grad_norm: Annotated[Amount, About("Where each learner's gradient is clipped.", "X")] = 10.0
    exploration: Annotated[Share, About("The share of the steps over which ε falls.", "P")] = 0.16
    final_epsilon: Annotated[Share, About("Where ε ends.", "P")] = 0.04


class ReinforceSettings(_Settings, frozen=True, kw_only=True):
    hidden: Widths = (64,)
    lr: Rate = 5e-3
    batch_episodes: Annotated[SmallCount, About("Episodes in an update.", "N")] = 4
    baseline: Annotated[
        Literal["none", "mean", "standardised"], About("What is taken from the returns.")
    ] = "standardised"


class CriticSettings(_Settings, frozen=True, kw_only=True):
    hidden: Widths = (64,)
    lr: Rate = 5e-3
    batch_episodes: Annotated[SmallCount, About("Episodes in an update.", "N")] = 4
    critic_lr: Annotated[Amount, About("The critic's learning rate.", "X")] = 1e-2
    gae_lambda: Annotated[Share, About("1 trusts returns, and 0 the critic.", "X")] = 0.95


class PpoSettings(CriticSettings, frozen=True, kw_only=True):
    epochs: Annotated[SmallCount, About("Updates from each batch.", "N")] = 10
    clip: Annotated[Amount | None, About("How far a probability's ratio may move.", "X")] = 0.2


GradientSettings = ReinforceSettings | CriticSettings
ALGORITHMS: dict[str, type[DqnSettings | GradientSettings]] = {
    "dqn": DqnSettings,
    "reinforce": ReinforceSettings,
    "actor-critic": CriticSettings,
    "ppo": PpoSettings,
}


class CodeLabSettings(Struct, frozen=True, kw_only=True):
    suite: Annotated[
        Literal["published", "harder"], About("In the harder one, the best edits vary.")
    ] = "published"
    published: Annotated[
        bool, About("The published protocol: 6 seeds, 75 episodes, 3 timings, clipped rewards.")
    ] = False
    factorial: Annotated[bool, About("Every mix of target, Double and dueling: 12 arms.")] = False
    sandbox: Annotated[Literal["auto", "docker", "local"], About("Where programs run.")] = "auto"


class ControllerSettings(Struct, frozen=True, kw_only=True):
    train: Annotated[bool, About("Train new weights, and judge those.")] = False
    from_runs: Annotated[
        tuple[str, ...], About("Train on this stored run too.", "RUN", None, True, "from-run")
    ] = ()


LAB_SETTINGS: dict[str, type[Struct]] = {
    "codelab": CodeLabSettings,
    "controller": ControllerSettings,
}
