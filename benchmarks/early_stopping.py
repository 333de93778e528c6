"""How much sooner `tune` reaches a score when it stops hopeless trials.

A NumPy script trains a small network on scikit-learn's digits for 60 epochs, and prints its
validation loss after each. `tune` makes 40 trials of five settings in full, and is
then given as long with `--stop-early`. The figure is the time at which the mean best loss, over
SEEDS searches (default: 5), reaches what the full trials end with.
"""

import asyncio
import os
import statistics
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from benchmarks import report
from support import inprocess
from support.repositories import write_tree

_TRIALS = 40
_TRAIN = """
    import numpy as np

    lr = 0.01
    momentum = 0.5
    weight_decay = 0.001
    hidden_size = 64
    dropout = 0.2

    data = np.load("digits.npz")
    x, y = data["x"], data["y"]
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, 0.12, (64, hidden_size)), rng.normal(0, 0.1, (hidden_size, 10))]
    speeds = [np.zeros_like(each) for each in weights]

    def predict(inputs, mask):
        hidden = np.maximum(inputs @ weights[0], 0) * mask
        logits = hidden @ weights[1]
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return hidden, odds / odds.sum(1, keepdims=True)

    for epoch in range(1, 61):
        for batch in rng.permutation(1200).reshape(-1, 8):
            mask = (rng.random((8, hidden_size)) > dropout) / (1 - dropout)
            hidden, error = predict(x[batch], mask)
            error[np.arange(8), y[batch]] -= 1
            back = error @ weights[1].T * (hidden > 0) * mask
            gradients = x[batch].T @ back, hidden.T @ error
            for weight, speed, gradient in zip(weights, speeds, gradients):
                speed *= momentum
                speed += gradient / 8 + weight_decay * weight
                weight -= lr * speed
        chances = predict(x[1200:], 1)[1][np.arange(len(y) - 1200), y[1200:]]
        print(f"epoch {epoch} val_loss: {-np.log(chances + 1e-12).mean():.5f}")
"""


def _search(root: Path, out: str, **options: object) -> list[tuple[float, float]]:
    """Returns the running time at which each leader was scored, with its loss."""
    options |= {"command": f"OMP_NUM_THREADS=1 {sys.executable} train.py", "edit": ["train.py"]}
    options |= {"metric": "val_loss", "direction": "minimise", "sandbox": "local", "confirm": 0}
    state = asyncio.run(inprocess.run(root, out, **options))
    leaders = [(each.spent.seconds, each.score) for each in state.leaders.history]
    return [*leaders, (state.clock.seconds, state.best.score)]


def _mean_best(searches: list[list[tuple[float, float]]], seconds: float) -> float:
    return statistics.fmean(
        min(loss for when, loss in each if when <= max(seconds, each[0][0])) for each in searches
    )


def main() -> None:
    root = write_tree("digits", {"train.py": _TRAIN})
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    np.savez(root / "digits.npz", x=x[order] / 16, y=y[order])
    full = []
    stopping = []
    for seed in range(int(os.environ.get("SEEDS", 5))):
        full.append(_search(root, f"full-{seed}", seed=seed, proposals=_TRIALS))
        minutes = full[-1][-1][0] / 60
        options = {"seed": seed, "minutes": minutes, "stop_early": True}
        stopping.append(_search(root, f"stopping-{seed}", **options))
    seconds = statistics.fmean(each[-1][0] for each in full)
    goal = statistics.fmean(each[-1][1] for each in full)
    report("full trials", f"{full[0][0][1]:.4f} to {goal:.4f}, in {seconds:.0f} s")
    report("early stopping, in the same time", f"{_mean_best(stopping, np.inf):.4f}")
    times = sorted(when for each in stopping for when, _ in each)
    reached = next((when for when in times if _mean_best(stopping, when) <= goal), None)
    result = f"{reached / seconds:.2f}× ({reached:.0f} s)" if reached else "not reached"
    report("its time to the full trials' loss", result, "0.5×")
