"""Checks the hand-written DQN update against autograd, and the trainer for well-known faults."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from rsi_engine.config.training import plain_dqn
from rsi_engine.training.algorithms import cuda_graph
from rsi_engine.training.algorithms.dqn import DQN, Variant
from rsi_engine.training.algorithms.dqn_trainer import DQNTrainer
from rsi_engine.training.algorithms.replay_buffer import PrioritisedBuffer, ReplayBuffer
from rsi_engine.training.algorithms.stage import fill
from rsi_engine.training.environments.envs import EnvSpec
from rsi_engine.training.environments.vector_envs import CartPoles
from rsi_engine.training.labs.vector_cartpole import VectorCartPole

CPU = torch.device("cpu")
VARIANTS = [
    Variant(True, *options)
    for options in itertools.product(("hard", "soft", "none"), (False, True), (False, True))
]
SMALL = {
    "hidden": (16, 8),
    "batch_size": 8,
    "warmup": 20,
    "burst": 8,
    "target_every": 5,
    "steps": 400,
}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA GPU")


class ReferenceDQN:
    """Implements one learner in the usual way, with autograd and `torch.optim.Adam`."""

    def __init__(self, layers, learner, variant, settings):
        self.variant, self.settings = variant, settings
        self.online = [
            nn.Parameter(part[learner].cpu().clone()) for pair in layers for part in pair
        ]
        self.target = [part.detach().clone() for part in self.online]
        self.adam = torch.optim.Adam(self.online, settings.lr)

    def q(self, parts, x):
        for depth in range(0, len(parts), 2):
            x = (x.relu() if depth else x) @ parts[depth] + parts[depth + 1]
        actions, value = x[:, :-1], x[:, -1:]
        return value + actions - actions.mean(1, keepdim=True) if self.variant.dueling else actions

    def update(self, batch, weights):
        obs, next_obs, action, reward, not_done = batch.split([3, 3, 1, 1, 1], 1)
        with torch.no_grad():
            chooser = self.online if self.variant.double else self.target
            next_action = self.q(chooser, next_obs).argmax(1, True)
            next_value = self.q(self.target, next_obs).gather(1, next_action)
            td_target = reward + self.settings.gamma * not_done * next_value
        losses = {"huber": nn.functional.smooth_l1_loss, "mse": nn.functional.mse_loss}
        loss = losses[self.settings.loss]
        self.adam.zero_grad()
        each = loss(self.q(self.online, obs).gather(1, action.long()), td_target, reduction="none")
        (each * weights).mean().backward()
        nn.utils.clip_grad_norm_(self.online, self.settings.max_grad_norm)
        self.adam.step()
        self.move_target({"hard": 0, "soft": self.settings.tau, "none": 1}[self.variant.target])

    def move_target(self, tau):
        self.target = [
            old + tau * (new.detach() - old)
            for old, new in zip(self.target, self.online, strict=True)
        ]


def random_batch(learners):
    shape = (learners, 8, 1)
    columns = (
        torch.randn(learners, 8, 6),
        torch.randint(4, shape),
        2 * torch.randn(shape),
        torch.rand(shape) < 0.3,
    )
    return torch.cat([column.float() for column in columns], 2)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("variants", [VARIANTS, VARIANTS[:1]], ids=["mixed", "plain"])
@pytest.mark.parametrize(("loss", "max_norm"), [("huber", 10.0), ("mse", 0.5)])
def test_every_variant_matches_autograd(device, variants, loss, max_norm):
    torch.manual_seed(0)
    settings = plain_dqn(**SMALL, loss=loss, max_grad_norm=max_norm, lr=0.01, tau=0.3)
    dqn = DQN(list(enumerate(variants)), 3, 4, settings, torch.device(device))
    references = [
        ReferenceDQN(dqn.online.layers, n, variant, settings) for n, variant in enumerate(variants)
    ]
    for step in range(8):
        batch = random_batch(len(references))
        # Unweighted Huber gradients can cancel, and Adam's first step would magnify the rounding.
        is_weighted = step % 2 == 0
        weights = torch.rand(len(references), 8, 1) ** int(is_weighted)
        dqn.update(batch.to(device), weights.to(device) if is_weighted else None)
        if step == 4:
            dqn.sync_hard_targets()
        for learner, reference in enumerate(references):
            reference.update(batch[learner], weights[learner])
            reference.move_target(step == 4 and reference.variant.target == "hard")
            ours = [
                part[learner].cpu() for pair in dqn.online.split(dqn.online.grad) for part in pair
            ]
            torch.testing.assert_close(
                ours, [part.grad for part in reference.online], atol=1e-4, rtol=1e-3
            )


def test_nothing_in_an_update_leaves_the_device():
    """A meta tensor has no values, so asking for one fails, as does mixing devices."""
    meta = torch.device("meta")
    dqn = DQN(list(enumerate(VARIANTS)), 3, 4, plain_dqn(**SMALL), meta)
    replay = ReplayBuffer(list(enumerate(VARIANTS)), 1, 50, 9, meta)
    replay.flush(0, 20)
    dqn.update(replay.batch(replay.sample(20, 1, 8)[0]))
    assert {
        tensor.device for tensor in (*dqn.state_dict().values(), dqn.td_errors, replay.ring)
    } == {meta}


def trained(
    seeds,
    env_id="CartPole-v1",
    max_steps=None,
    variant=VARIANTS[0],
    device=CPU,
    warn=print,
    **more,
):
    settings = plain_dqn(**SMALL | more)
    trainer = DQNTrainer(
        EnvSpec(env_id, {}, max_steps), [(seed, variant) for seed in seeds], settings, device, warn
    )
    list(trainer.train_until(settings.steps))
    return trainer


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("kind", [VectorCartPole, CartPoles])
def test_a_vector_cartpole_matches_the_plain_one_step_for_step(count, kind):
    ours, theirs = kind(count), [gym.make("CartPole-v1") for _ in range(count)]
    rng = np.random.default_rng(0)
    ended = [True] * count
    for step in range(2000):
        for index in np.flatnonzero(ended):
            ours.reset(index, step + int(index))
            assert (ours.obs[index] == theirs[index].reset(seed=step + int(index))[0]).all()
        rewards, ended, _ = ours.step(actions := rng.integers(2, size=count))
        obs, *rest = zip(
            *(env.step(action) for env, action in zip(theirs, actions, strict=True)), strict=True
        )
        np.testing.assert_allclose(ours.obs, obs, rtol=1e-6)
        assert (tuple(rewards), tuple(ended)) == tuple(rest[:2])


@pytest.mark.parametrize("seeds", [[0], [0, 1, 2]], ids=["one", "several"])
def test_replay_holds_only_real_steps_and_a_time_limit_is_not_terminal(seeds):
    rows = trained(seeds, max_steps=15).state_dict()["ring"].reshape(-1, 11)
    obs, next_obs, ended = rows[:, :4], rows[:, 4:8], 1 - rows[:, -1]
    np.testing.assert_allclose(
        next_obs[:, [0, 2]], obs[:, [0, 2]] + 0.02 * obs[:, [1, 3]], atol=1e-6
    )
    assert (ended == (np.abs(next_obs[:, 2]) > 0.20944)).all()
    assert np.abs(obs[:, 2]).max() < 0.20944
    starts = (np.abs(obs).max(1) < 0.05).sum()
    assert 0 < ended.sum() < starts - len(seeds), "some episodes ended by time, and are not marked"


def test_a_seed_plays_and_learns_the_same_alone_among_others_and_again():
    alone, again, together = trained([5]), trained([5]), trained([3, 5, 9])
    assert torch.equal(alone.network.weights, again.network.weights)
    torch.testing.assert_close(
        alone.state_dict()["ring"][:, 0], together.state_dict()["ring"][:, 1]
    )
    torch.testing.assert_close(
        alone.network.layers[0][0][0], together.network.layers[0][0][1], atol=1e-4, rtol=1e-3
    )
    assert not np.array_equal(
        together.state_dict()["ring"][:, 0], together.state_dict()["ring"][:, 1]
    )


@pytest.mark.parametrize(
    ("train_every", "burst", "updates"), [(2, 8, 192), (3, 8, 128), (16, 4, 24)]
)
def test_the_update_ratio_is_kept(train_every, burst, updates):
    assert trained([0], train_every=train_every, burst=burst).updates == updates


def test_without_replay_a_batch_is_the_latest_transitions():
    replay = ReplayBuffer([(0, Variant()), (1, Variant(replay=False))], 2, 5, 1, CPU)
    for step in range(7):
        replay.rows[step % 5] = step
    sampled, latest = replay.batch(replay.sample(7, 1, 400)[0])[..., 0]
    assert set(sampled.tolist()) == {2, 3, 4, 5, 6}
    assert latest[:4].tolist() == [6, 6, 5, 5]


@pytest.mark.parametrize(("n", "buffer"), [(3, 400), (5, 12), (9, 9)])
def test_a_row_sums_up_to_n_steps_and_never_crosses_an_episodes_end(n, buffer):
    random_play = {"max_steps": 15, "warmup": 999, "final_epsilon": 1.0, "gamma": 0.9}
    single = trained([0], **random_play).state_dict()["ring"][:, 0]
    rows = trained([0], **random_play, n_step=n, buffer=buffer).state_dict()["ring"][:, 0]
    for first in range(400 - buffer, 400):
        last = first
        while last < min(first + n - 1, 399) and (single[last, 4:8] == single[last + 1, :4]).all():
            last += 1
        reward = sum(0.9**k for k in range(last - first + 1))
        ends = [single[first, 8], reward, 0.9 ** (last - first) * single[last, -1]]
        expected = [*single[first, :4], *single[last, 4:8], *ends]
        np.testing.assert_allclose(rows[first % buffer], expected, rtol=1e-5)


def test_prioritised_replay_samples_by_error_and_its_weights_undo_the_bias():
    replay = PrioritisedBuffer([(0, Variant()), (1, Variant())], 1, 8, 1, CPU)
    replay.rows[:4] = np.arange(4)[:, None, None]
    errors = torch.tensor([[1.0, 32.0, 1.0], [1.0, 1.0, 1.0]])
    replay.reprioritise(torch.tensor([0, 2, 4, 1, 3, 5]), errors)
    [indices] = replay.sample(4, 1, 20_000)
    sampled, weights = replay.batch(indices)[..., 0].long(), replay.weights(indices)[..., 0]
    shares = [torch.bincount(row) / 20_000 for row in sampled]
    assert shares[0].tolist() == pytest.approx([1 / 18, 8 / 18, 1 / 18, 8 / 18], abs=0.01)
    assert shares[1].tolist() == pytest.approx([0.25] * 4, abs=0.01)
    corrected = torch.bincount(sampled[0], weights[0]) / weights[0].sum()
    assert corrected.tolist() == pytest.approx([0.25] * 4, abs=0.02)


EVERY_OPTION = {"n_step": 3, "prioritised": True, "normalise": "both", "average_over": 50}


def begun(device, env_id, more):
    settings = plain_dqn(**SMALL | more)
    return DQNTrainer(EnvSpec(env_id, {}, None), [(0, VARIANTS[0])], settings, device, print)


def resumed(start, end, env_id, more):
    first, second = begun(start, env_id, more), begun(end, env_id, more)
    list(first.train_until(157))
    fill(second.state_dict(), first.state_dict())
    second.restore()
    list(second.train_until(400))
    return second


@pytest.mark.parametrize("env_id", ["CartPole-v1", "FrozenLake-v1", "LunarLander-v3"])
@pytest.mark.parametrize("more", [{}, EVERY_OPTION], ids=["plain", "every option"])
def test_a_resume_in_mid_episode_equals_an_uninterrupted_run(env_id, more):
    whole = begun(CPU, env_id, more)
    list(itertools.chain(whole.train_until(157), whole.train_until(400)))
    for key, array in resumed(CPU, CPU, env_id, more).state_dict().items():
        np.testing.assert_array_equal(array, whole.state_dict()[key], key)


@needs_gpu
@pytest.mark.parametrize("more", [{}, EVERY_OPTION], ids=["plain", "every option"])
def test_a_cuda_graph_trains_as_the_cpu_does_and_state_moves_between_them(more):
    notices, cuda = [], torch.device("cuda")
    on_gpu = trained([0], device=cuda, steps=400, warn=notices.append, **more)
    assert not notices and isinstance(on_gpu._update.args[0], torch.cuda.CUDAGraph)
    expected = trained([0], **more).network.weights
    torch.testing.assert_close(on_gpu.network.weights.cpu(), expected, atol=1e-3, rtol=1e-2)
    expected = resumed(CPU, CPU, "CartPole-v1", more).network.weights
    for start, end in ((cuda, CPU), (CPU, cuda)):
        moved = resumed(start, end, "CartPole-v1", more).network.weights.cpu()
        torch.testing.assert_close(moved, expected, atol=1e-3, rtol=1e-2)


@needs_gpu
@pytest.mark.parametrize("fault", ["waits", "differs"])
def test_a_capture_that_goes_wrong_falls_back_with_a_notice(fault):
    total, calls, notices = torch.zeros(1, device="cuda"), itertools.count(1), []

    def update(_):
        total.add_(total.item() if fault == "waits" else next(calls))

    assert cuda_graph.capture(update, total, [total], notices.append) is update
    assert "without a CUDA graph" in notices[0]
    assert total.item() == 0
    update(total)
