"""Defines the algorithms that `rsi-tui train` offers, and the hyperparameters of each."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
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
_BatchSize = Annotated[int, Meta(ge=1, le=2**16), About("Transitions in an update.", "N")]
_BurstLength = Annotated[int, Meta(ge=1, le=4096)]
_Steps = Annotated[Count, About("Environment steps for each learner.", "N")]
_GradNorm = Annotated[Amount, About("Where each learner's gradient is clipped.", "X")]
_Normalise = Annotated[
    Literal["both", "observations", "rewards", "none"], About("What is scaled by running averages.")
]
_BATCH_EPISODES = About("Episodes in an update. Given to PPO, it learns from whole episodes.", "N")
_CRITIC_LR = About("The critic's learning rate.", "X")


class Limits(Struct, frozen=True, kw_only=True):
    """Holds the options that can end training before its steps are used."""

    minutes: Annotated[
        Amount | None, About("Minutes to train. Without --steps, steps are not limited.", "M")
    ] = None
    until: Annotated[
        float | None, About("Stop once every seed's best policy has this score.", "SCORE")
    ] = None


class ConfigFile(Struct, frozen=True, kw_only=True):
    """Holds `--config`, which is read before any other option."""

    config: Annotated[str | None, About("Any of these options, as TOML, YAML or JSON.", "FILE")] = (
        None
    )


class MoreTraining(Struct, frozen=True, kw_only=True):
    """Holds the options of `rsi-tui resume` that only a training run takes."""

    steps: Annotated[Count | None, About("Train each seed this many steps more.", "N")] = None
    until: Annotated[float | None, About("Stop training at this score.", "SCORE")] = None


class AlgorithmChoice(Struct, frozen=True, kw_only=True):
    """Holds `--algo`, which is read first because it decides which other settings apply."""

    algo: Annotated[_Algorithm, About("What learns.")] = "dqn"


class _Settings(Struct, frozen=True, kw_only=True):
    steps: _Steps = 50_000
    gamma: Annotated[Share, About("The discount.", "X")] = 0.99


class DQNSettings(_Settings, frozen=True, kw_only=True):
    """Holds DQN's hyperparameters."""

    steps: _Steps = 100_000
    hidden: Widths = (128, 128)
    lr: LearningRate = 1e-3
    batch_size: _BatchSize = 64
    buffer: Annotated[Count, About("Transitions that replay keeps.", "N")] = 100_000
    warmup: Annotated[Size, About("Transitions before the first update.", "N")] = 1000
    train_every: Annotated[Count, About("On average, one update for this many steps.", "N")] = 4
    burst: Annotated[_BurstLength, About("Steps between bursts of updates.", "N")] = 64
    target: Annotated[TargetKind, About("The kind of target network.")] = "hard"
    target_every: Annotated[Count, About("Updates between copies to a hard target.", "N")] = 64
    tau: Annotated[Share, About("How far a soft target moves at each update.", "X")] = 0.02
    double: Annotated[bool, About("Double DQN.")] = False
    dueling: Annotated[bool, About("A dueling head.")] = False
    n_step: Annotated[int, Meta(ge=1, le=64), About("Steps of real reward in a target.", "N")] = 5
    prioritised: Annotated[bool, About("Replay transitions with large errors more often.")] = False
    no_replay: Annotated[bool, About("Learn from the latest transitions only.")] = False
    loss: Annotated[Literal["huber", "mse"], About("The loss.")] = "huber"
    max_grad_norm: _GradNorm = 10.0
    exploration: Annotated[Share, About("The share of the steps over which ε falls.", "P")] = 0.1
    final_epsilon: Annotated[Share, About("Where ε ends.", "P")] = 0.04
    normalise: _Normalise = "both"
    average_over: Annotated[
        Size, About("The policy is the average of the weights over about this many steps.", "N")
    ] = 2000


class PolicyGradientSettings(_Settings, frozen=True, kw_only=True):
    """Holds the hyperparameters that REINFORCE, actor-critic and PPO share."""

    hidden: Widths = (64,)
    lr: LearningRate = 5e-3
    batch_episodes: Annotated[SmallCount | None, _BATCH_EPISODES] = 4


class ReinforceSettings(PolicyGradientSettings, frozen=True, kw_only=True):
    """Adds the choice of a baseline, which REINFORCE uses in place of a critic."""

    baseline: Annotated[_Baseline, About("What is taken from the returns.")] = "standardised"


class ActorCriticSettings(PolicyGradientSettings, frozen=True, kw_only=True):
    """Adds the hyperparameters of a learned critic."""

    critic_lr: Annotated[Amount, _CRITIC_LR] = 1e-2
    gae_lambda: Annotated[Share, About("1 trusts returns, and 0 the critic.", "X")] = 0.95


class PPOSettings(ActorCriticSettings, frozen=True, kw_only=True):
    """Holds PPO's hyperparameters. With `batch_episodes`, those in `ROLLOUT_ONLY` do not apply."""

    steps: _Steps = 200_000
    hidden: Widths = (64, 64)
    lr: LearningRate = 1e-3
    critic_lr: Annotated[Amount, _CRITIC_LR] = 2e-3
    batch_episodes: Annotated[SmallCount | None, _BATCH_EPISODES] = None
    epochs: Annotated[SmallCount, About("Passes over each rollout.", "N")] = 10
    clip: Annotated[Amount | None, About("How far a probability's ratio may move.", "X")] = 0.2
    envs: Annotated[SmallCount, About("Environments for each learner.", "N")] = 8
    rollout: Annotated[_BurstLength, About("Steps of each environment in a rollout.", "N")] = 128
    batch_size: _BatchSize = 256
    entropy: Annotated[Share, About("The weight of the entropy bonus.", "X")] = 0.005
    max_grad_norm: _GradNorm = 0.5
    normalise: _Normalise = "both"
    final_lr: Annotated[Share, About("The share of --lr that is left at the end.", "P")] = 0.1


Settings = DQNSettings | PolicyGradientSettings
ROLLOUT_ONLY = (
    "envs",
    "rollout",
    "batch_size",
    "entropy",
    "max_grad_norm",
    "normalise",
    "final_lr",
)
ALGORITHMS: dict[str, type[Settings]] = {
    "dqn": DQNSettings,
    "reinforce": ReinforceSettings,
    "actor-critic": ActorCriticSettings,
    "ppo": PPOSettings,
}

_PLAIN_DQN = {
    "steps": 50_000,
    "hidden": (256, 256),
    "lr": 2.3e-3,
    "train_every": 2,
    "burst": 256,
    "target_every": 128,
    "exploration": 0.16,
    "final_epsilon": 0.04,
    "batch_size": 64,
    "n_step": 1,
    "normalise": "none",
    "average_over": 0,
}
PLAIN_PPO = {
    "steps": 50_000,
    "hidden": (64,),
    "lr": 5e-3,
    "critic_lr": 1e-2,
    "batch_episodes": 4,
    "epochs": 10,
    "gae_lambda": 0.95,
}


def plain_dqn(**changes: Any) -> DQNSettings:
    """Returns the settings of DQN as first published, with RL Baselines3 Zoo's CartPole values."""
    return msgspec.convert(_PLAIN_DQN | changes, DQNSettings)


def plain_ppo(**changes: Any) -> PPOSettings:
    """Returns the settings of the simple PPO that learns from batches of whole episodes."""
    return msgspec.convert(PLAIN_PPO | changes, PPOSettings)


def settings_of(algorithm: str, values: Mapping[str, Any]) -> Settings:
    """Turns the values that a run stores into its algorithm's settings."""
    return msgspec.convert(values, ALGORITHMS[algorithm])
