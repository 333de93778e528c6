STAND, HIT, DOUBLE, SPLIT = range(4)


class Solution:
    """Plays like the dealer and bets 1. The zero weights are room to do better."""

    def reset(self, *, seed=None):
        self.count = 0.0

    def act(self, observation):
        playing, total, soft, upcard, _, pair, _, _, _, shown, *rest = observation.tolist()
        for card in rest[:shown]:
            self.count += (1 < card < 7) - (card in (1, 10))  # fixed
        if not playing:
            if soft:  # While betting, it means a new shoe.
                self.count = 0.0  # fixed
            appetite = 0.0 * self.count - 1.0
            return 3 if appetite > 0 else 0  # fixed

        may_double, may_split = rest[-3], rest[-2]
        weak = float(1 < upcard < 7)  # fixed
        splitting = 0.0 * weak + 0.0 * (pair in (1, 8)) + 0.0 * (pair in (5, 10)) - 1.0
        doubling = 0.0 * weak + 0.0 * abs(total - 11) + 0.0 * soft - 1.0
        hitting = 0.0 * weak + 0.0 * soft - 1.0 * total + 16.5
        if may_split and splitting > 0:
            return SPLIT
        if may_double and doubling > 0:
            return DOUBLE
        return HIT if hitting > 0 else STAND
