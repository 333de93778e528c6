import math


class Solution:
    """Holds half in bitcoin. The zero weights are room to follow trends."""

    def reset(self, *, seed=None):
        self.week = self.month = self.year = 0.0  # fixed

    def act(self, observation):
        _price, change, held, _wealth, _date = observation.tolist()
        self.week += (change - self.week) / 7  # fixed
        self.month += (change - self.month) / 30  # fixed
        self.year += (change - self.year) / 365  # fixed
        signal = 0.0 * self.week + 0.0 * self.month + 0.0 * self.year + 0.0 * held + 0.0
        return [0.5 + 0.5 * math.tanh(signal)]  # fixed
