"""Simulates blackjack from a finite shoe, with RSIKit's observations so that its policies run."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rsi_sandbox.environments.drawing import Canvas

BETS = (1, 2, 4, 8, 0)
STAND, HIT, DOUBLE, SPLIT = range(4)
_SHOE = [*range(1, 11), 10, 10, 10] * 4 * 6
_RESHUFFLE_AFTER = 234
_MAX_HANDS = 4
# The shown cards and the legal actions start here in an observation.
_SEEN = 10
_MASK = 42
_BETTING = (1,) * len(BETS)

Observation = NDArray[np.int32]
_Decision = tuple[tuple[int, ...], tuple[int, ...]]  # (observation[:9], which actions are legal)


@dataclass
class _Hand:
    cards: list[int]
    wager: int


def total_of(cards: list[int]) -> int:
    """Add up a hand, counting one ace as 11 if that does not bust it."""
    hard = sum(cards)
    return hard + 10 if hard <= 11 and 1 in cards else hard


class Blackjack(gym.Env[Observation, Any]):
    """Play blackjack for the most net profit. One episode is 24 shoes; remember cards across hands.

    Rules: six decks, shuffled once a round ends with 234 or more cards dealt. A card is its value,
    1 (ace) to 10. The dealer peeks for blackjack and stands on soft 17. A natural pays 3:2; 21
    after a split pays 1:1. Double on any two cards, also after a split. Split equal values up to
    four hands; split aces get one card each. No insurance or surrender. Credit is unlimited.

    The observation is 47 integers:
    - [0] phase: 0 to bet, 1 to play
    - [1] the hand's total; [2] 1 if it is soft. While betting, [2] is 1 if the shoe is new
    - [3] the dealer's upcard; [4] cards in the hand; [5] their value if they are a pair, else 0
    - [6] which hand this is; [7] how many hands there are; [8] this hand's wager
    - [9] how many cards were shown since the last observation; [10:42] those cards, then zeros.
      With a new shoe they are the old shoe's last. The hole card stays hidden if all hands bust
    - [42:47] 1 for each action that is legal now

    To bet, action 0, 1, 2 or 3 wagers 1, 2, 4 or 8, and action 4 sits the round out: a stand-in
    hits below 17, and you see the cards. To play: 0 stands, 1 hits, 2 doubles, 3 splits. An illegal
    action fails the program. The reward is a round's net profit, when it ends.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 3, "max_frames": 180}  # noqa: RUF012

    def __init__(self, shoes: int = 24, render_mode: str | None = None) -> None:
        high = np.array([1, 21, 1, 10, 21, 10, 3, 4, 16, 32, *[10] * 32, *_BETTING], np.int32)
        self.observation_space = gym.spaces.Box(0, high, dtype=np.int32)
        self.action_space = gym.spaces.Discrete(len(BETS))
        self.render_mode = render_mode
        self._shoes = shoes

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._seen: list[int] = []
        self._hands: list[_Hand] = []
        self._dealer: list[int] = []
        self._profit = 0.0
        self._rounds = 0
        self._staked = 0
        self._game = self._play()
        self._decision = next(self._game)
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        legal = self._decision[1]
        if not (0 <= action < len(legal) and legal[action]):
            allowed = [each for each, is_legal in enumerate(legal) if is_legal]
            raise gym.error.InvalidAction(f"only {allowed} are legal now")
        before = self._profit
        self._seen = []
        try:
            self._decision = self._game.send(action)
        except StopIteration:
            self._decision = ((0,) * 9, (0,) * len(BETS))
            metrics = {"rounds": self._rounds, "staked": self._staked}
            return self._observe(), self._profit - before, True, False, {"metrics": metrics}
        return self._observe(), self._profit - before, False, False, {}

    def shuffled(self) -> list[int]:
        """Return a newly shuffled shoe, whose cards are dealt from the end."""
        return list(self.np_random.permutation(_SHOE).tolist())

    def _observe(self) -> Observation:
        table, legal = self._decision
        seen = self._seen
        padding = (0,) * (_MASK - _SEEN - len(seen))
        return np.array((*table, len(seen), *seen, *padding, *legal), np.int32)

    def _play(self) -> Generator[_Decision, int, None]:
        for _ in range(self._shoes):
            self._shoe = self.shuffled()
            size = len(self._shoe)
            while (dealt := size - len(self._shoe)) < _RESHUFFLE_AFTER:
                bet = yield (0, 0, not dealt, 0, 0, 0, 0, 0, 0), _BETTING
                yield from self._round(BETS[bet])

    def _deal(self) -> int:
        card = self._shoe.pop()
        self._seen.append(card)
        return card

    def _round(self, wager: int) -> Generator[_Decision, int, None]:
        self._rounds = self._rounds + 1
        self._staked = self._staked + wager
        first = self._deal()
        upcard = self._deal()
        second = self._deal()
        hole = self._shoe.pop()
        hands = self._hands = [_Hand([first, second], wager)]
        dealer = self._dealer = [upcard]
        is_natural = total_of([first, second]) == 21
        dealer_is_natural = total_of([upcard, hole]) == 21
        if not (is_natural or dealer_is_natural):
            for index, hand in enumerate(hands):  # A split adds to the list as it is walked.
                yield from self._turn(hand, index)
        if any(total_of(hand.cards) <= 21 for hand in hands):
            dealer.append(hole)
            self._seen.append(hole)
            while not is_natural and total_of(dealer) < 17:
                dealer.append(self._deal())
        if is_natural:
            self._profit += 0 if dealer_is_natural else 1.5 * wager
            return
        total = total_of(dealer)
        to_beat = total if total <= 21 else 0
        for hand in hands:
            total = total_of(hand.cards)
            sign = -1 if total > 21 else (total > to_beat) - (total < to_beat)
            self._profit += hand.wager * sign

    def _turn(self, hand: _Hand, index: int) -> Generator[_Decision, int, None]:
        cards = hand.cards
        hands = self._hands
        while True:
            if len(cards) == 1:
                cards.append(self._deal())
                if cards[0] == 1:
                    return
            total = total_of(cards)
            if total >= 21:
                return
            pair = cards[0] if len(cards) == 2 and cards[0] == cards[1] else 0
            if hand.wager:
                table = (1, total, total != sum(cards), self._dealer[0], len(cards), pair)
                legal = (1, 1, len(cards) == 2, pair > 0 and len(hands) < _MAX_HANDS, 0)
                action = yield (*table, index, len(hands), hand.wager), legal
            else:
                action = HIT if total < 17 else STAND
            if action == SPLIT:
                hands.insert(index + 1, _Hand([cards.pop()], hand.wager))
            elif action != STAND:
                cards.append(self._deal())
            if action == DOUBLE:
                hand.wager *= 2
            if action in (STAND, DOUBLE):
                return

    def render(self) -> Any:
        canvas = Canvas(640, 400, (18, 84, 52))
        canvas.write(f"Round {self._rounds}    Profit {self._profit:+g}", 20, 14)
        rows = [("Dealer", self._dealer)]
        rows += [(f"Bet {hand.wager}" if hand.wager else "Out", hand.cards) for hand in self._hands]
        for row, (label, cards) in enumerate(rows):
            top = 54 + 68 * row
            canvas.write(f"{label}: {total_of(cards)}", 20, top + 20)
            for column, card in enumerate(cards):
                canvas.box(150 + 48 * column, top, 42, 58, (245, 243, 235))
                face = "A" if card == 1 else str(card)
                canvas.write(face, 159 + 48 * column, top + 20, (30, 30, 30))
        return canvas.pixels()


gym.register("RsiBlackjack-v0", f"{__name__}:Blackjack", max_episode_steps=100_000)
