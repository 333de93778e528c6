"""Defines the algorithms that `rsi-tui train` offers, and the hyperparameters of each."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from rsi_engine.config.options import About
from rsi_engine.config.spec import Amount, Count, Share, Size, SmallCount


def _parse_widths(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\s*[1-9]\d{0,3}(\s*[,x×]\s*[1-9]\d{0,3}){0,7}\s*", text):
        raise ValueError(f"{text!r} is not up to 8 widths from 1 to 9999, such as 64,64")
    return tuple(map(int, re.findall(r"\d+", text)))


Widths = Annotated[tuple[int, ...], About("The widths of the hidden layers.", "N,N", _parse_widths)]
LearningRate = Annotated[Amount, About("Adam's learning rate.", "X")]
TargetKind = Literal["hard", "soft", "none"]
_Algorithm = Literal["dqn", "reinforce", "actor-critic", "ppo"]
_Baseline = Literal["none", "mean", "standardised"]
_BatchSize = Annotated[int, Meta(ge=1, le=2**16)]
_BurstLength = Annotated[int, Meta(ge=1, le=4096)]


class AlgorithmChoice(Struct, frozen=True, kw_only=True):
    """Holds `--algo`, which is read first because it decides which other settings apply."""

    algo: Annotated[_Algorithm, About("What learns.")] = "dqn"


class _Settings(Struct, frozen=True, kw_only=True):
    steps: Annotated[Count, About("Environment steps for each learner.", "N")] = 50_000
    gamma: Annotated[Share, About("The discount.", "X")] = 0.99


class DQNSettings(_Settings, frozen=True, kw_only=True):
    """Holds DQN's hyperparameters. The defaults are RL Baselines3 Zoo's for CartPole."""

    hidden: Widths = (256, 256)
    lr: LearningRate = 2.3e-3
    batch_size: Annotated[_BatchSize, About("Transitions in an update.", "N")] = 64
    buffer: Annotated[Count, About("Transitions that replay keeps.", "N")] = 100_000
    warmup: Annotated[Size, About("Transitions before the first update.", "N")] = 1000
    train_every: Annotated[Count, About("On average, one update for this many steps.", "N")] = 2
    burst: Annotated[_BurstLength, About("Steps between bursts of updates.", "N")] = 256
    target: Annotated[TargetKind, About("The kind of target network.")] = "hard"
    target_every: Annotated[Count, About("Updates between copies to a hard target.", "N")] = 128
    tau: Annotated[Share, About("How far a soft target moves at each update.", "X")] = 0.02
    double: Annotated[bool, About("Double DQN.")] = False
    dueling: Annotated[bool, About("A dueling head.")] = False
    no_replay: Annotated[bool, About("Learn from the latest transitions only.")] = False
    loss: Annotated[Literal["huber", "mse"], About("The loss.")] = "huber"
    max_grad_norm: Annotated[Amount, About("Where each learner's gradient is clipped.", "X")] = 10.0
    exploration: Annotated[Share, About("The share of the steps over which ε falls.", "P")] = 0.16
    final_epsilon: Annotated[Share, About("Where ε ends.", "P")] = 0.04


class PolicyGradientSettings(_Settings, frozen=True, kw_only=True):
    """Holds the hyperparameters that REINFORCE, actor-critic and PPO share."""

    hidden: Widths = (64,)
    lr: LearningRate = 5e-3
    batch_episodes: Annotated[SmallCount, About("Episodes in an update.", "N")] = 4


class ReinforceSettings(PolicyGradientSettings, frozen=True, kw_only=True):
    """Adds the choice of a baseline, which REINFORCE uses in place of a critic."""

    baseline: Annotated[_Baseline, About("What is taken from the returns.")] = "standardised"


class ActorCriticSettings(PolicyGradientSettings, frozen=True, kw_only=True):
    """Adds the hyperparameters of a learned critic."""

    critic_lr: Annotated[Amount, About("The critic's learning rate.", "X")] = 1e-2
    gae_lambda: Annotated[Share, About("1 trusts returns, and 0 the critic.", "X")] = 0.95


class PPOSettings(ActorCriticSettings, frozen=True, kw_only=True):
    """Adds several clipped updates from each batch to actor-critic."""

    epochs: Annotated[SmallCount, About("Updates from each batch.", "N")] = 10
    clip: Annotated[Amount | None, About("How far a probability's ratio may move.", "X")] = 0.2


ALGORITHMS: dict[str, type[DQNSettings | PolicyGradientSettings]] = {
    "dqn": DQNSettings,
    "reinforce": ReinforceSettings,
    "actor-critic": ActorCriticSettings,
    "ppo": PPOSettings,
}
