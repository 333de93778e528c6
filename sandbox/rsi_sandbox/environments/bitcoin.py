"""Simulates daily trading between cash and bitcoin. Models read the class's docstring."""

import datetime
import functools
from collections.abc import Collection
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rsi_sandbox.environments.drawing import Canvas

CASH = 10_000.0
FEE = 0.001
SEARCH_FRACTION = 0.7
_EPOCH = datetime.date(1970, 1, 1)
Vector = NDArray[np.float64]


@functools.cache
def _read_prices(path: Path) -> tuple[int, list[float]]:
    """Read lines of `date,price`, and return the first day's number and every day's price."""
    rows = [line.split(",") for line in path.read_text().split()[1:]]
    return (datetime.date.fromisoformat(rows[0][0]) - _EPOCH).days, [float(p) for _, p in rows]


class Bitcoin(gym.Env[Vector, Vector]):
    """Each day, choose the fraction of your wealth to hold in bitcoin; the rest is cash.

    You start with 10,000 in cash. The action is an array of one number from 0 to 1: the fraction
    to hold after today's trade, made at today's price. A trade costs 0.1% of its size. The reward
    is the change in wealth by the next day. On the last day everything is sold, with the fee, so
    the score is the profit. There is no leverage and no short selling.

    The observation is five numbers: today's price, the return since yesterday (0.01 is 1%), the
    fraction now held in bitcoin, wealth divided by 10,000, and the date as days since 1970.
    Keep your own history of prices; the future cannot be seen.

    The search plays the first 70% of the days. The winner is checked on the last 30%, so a rule
    that knows dates or price levels is worthless. Compare with buy_and_hold in the metrics.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60}  # noqa: RUF012

    def __init__(
        self,
        prices: str = "prices.csv",
        heldout_seeds: Collection[int] = (),
        label: str = "",
        render_mode: str | None = None,
    ) -> None:
        low = np.array([0, -1, 0, 0, -np.inf])
        high = np.array([np.inf, np.inf, 1, np.inf, np.inf])
        self.observation_space = gym.spaces.Box(low, high, dtype=np.float64)
        self.action_space = gym.spaces.Box(0.0, 1.0, (1,), np.float64)
        self._first_day, self._prices = _read_prices(Path(prices).resolve())
        self._heldout_seeds = heldout_seeds
        self._label = label
        self.render_mode = render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        days = len(self._prices)
        cut = round(SEARCH_FRACTION * days)
        self._first, end = (cut, days) if seed in self._heldout_seeds else (0, cut)
        self._day = self._first
        self._last = end - 1
        self._wealth = CASH
        self._held = 0.0
        self._fees = 0.0
        self._history = [CASH]
        return np.array((self._prices[self._day], 0.0, 0.0, 1.0, self._first_day + self._day)), {}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        target = min(max(float(action[0]), 0.0), 1.0)
        before = self._wealth
        held = self._held
        gap = target * before - held
        trade = gap / (1 + FEE * target if gap > 0 else 1 - FEE * target)
        fee = FEE * abs(trade)
        cash = before - held - trade - fee
        self._day = day = self._day + 1
        growth = self._prices[day] / self._prices[day - 1]
        held = (held + trade) * growth
        info = {}
        self._fees += fee
        is_over = day == self._last
        if is_over:
            self._fees += FEE * held
            cash = cash + (1 - FEE) * held
            held = 0.0
            baseline = self._buy_and_hold(day) * (1 - FEE) - CASH
            info = {"metrics": {"buy_and_hold": baseline, "fees": self._fees}}
        self._wealth = wealth = cash + held
        self._held = held
        self._history.append(wealth)
        share = min(max(held / wealth, 0.0), 1.0)
        observation = (self._prices[day], growth - 1, share, wealth / CASH, self._first_day + day)
        return np.array(observation), wealth - before, is_over, False, info

    def _buy_and_hold(self, day: int) -> float:
        return CASH / (1 + FEE) * self._prices[day] / self._prices[self._first]

    def render(self) -> Any:
        canvas = Canvas(640, 400, (20, 24, 33))
        gold = (247, 167, 50)
        grey = (140, 148, 165)
        prices = np.array(self._prices[self._first : self._day + 1])
        policy = np.log(self._history)
        baseline = np.log(CASH * prices / prices[0])
        low = min(policy.min(), baseline.min())
        high = max(policy.max(), baseline.max()) + 1e-9
        xs = 20 + 600 * np.arange(len(policy)) / (self._last - self._first)
        for wealth, colour in ((baseline, grey), (policy, gold)):
            canvas.line(xs, 385 - 300 * (wealth - low) / (high - low), colour)
        date = _EPOCH + datetime.timedelta(self._first_day + self._day)
        canvas.write(f"{date}   {self._label}", 20, 14)
        share = self._held / self._wealth
        canvas.write(f"policy {self._wealth:,.0f}, {share:.0%} in bitcoin", 20, 44, gold)
        canvas.write(f"buy and hold {self._buy_and_hold(self._day):,.0f}", 400, 44, grey)
        return canvas.pixels()


gym.register("RsiBitcoin-v0", f"{__name__}:Bitcoin", max_episode_steps=100_000)
