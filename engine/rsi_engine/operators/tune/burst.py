"""`tune`: one bounded burst of CMA-ES over a program's constants."""

import asyncio
import math
from collections.abc import Sequence

import msgspec
import numpy as np

from rsi_engine.operators.base import NoProposal, OperatorContext, Proposal
from rsi_engine.operators.tune.chain import RestartState, TuningChain
from rsi_engine.operators.tune.optimiser import Optimiser, Vector
from rsi_engine.operators.tune.scales import Scales
from rsi_engine.operators.tune.terms import find_terms, measure
from rsi_engine.programs.constants import find_constants, rewrite, rounded
from rsi_engine.programs.source import source_of
from rsi_engine.programs.tidy import tidy

_MOST_CONSTANTS = 160
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 20
_SCORINGS_A_BURST = 8
"""A burst costs about this many times what it costs to score its child."""
_PROBE_EPISODES, _ROUNDS_A_PROBE = 6, 5
_MOST_FLAT_ROUNDS = 2


async def tune(bench: OperatorContext) -> Proposal:
    return await _Burst(bench, bench.line or _new_line(bench)).run()


def _new_line(bench: OperatorContext) -> TuningChain:
    parent = bench.parents[0]
    if not (constants := find_constants(parent.unpruned or str(parent.code))):
        raise NoProposal("the parent has no constants to tune")
    places = bench.rng.sample(range(len(constants)), min(len(constants), _MOST_CONSTANTS))
    # Exploring amid noise is rough, so a program that someone wrote is polished first.
    is_written = bench.state.is_noisy and any(constant.value for constant in constants)
    turn = (
        RestartState(polishes=True) if is_written and bench.turn == RestartState() else bench.turn
    )
    bar = (bench.state.best or parent).fitness
    return TuningChain(origin=parent.id, places=tuple(sorted(places)), turn=turn, bar=bar)


class _Burst:
    def __init__(self, bench: OperatorContext, line: TuningChain) -> None:
        self._bench, self._line, self._state = bench, line, bench.state
        origin = bench.state.candidates[line.origin]
        self._code = origin.unpruned or str(origin.code)
        every, self._source = find_constants(self._code), source_of(self._code)
        self._constants = [every[place] for place in line.places]
        is_policy = bench.state.task.kind == "policy"
        self._terms = find_terms(self._source, self._constants) if is_policy else {}
        self._style = line.turn.style(is_noisy=bench.state.is_noisy)
        self._horizon = self._style.horizon_at(line.rounds)
        self._values = np.array([constant.value for constant in self._constants])
        self._is_afresh = self._style.explores and (bench.state.is_noisy or not self._values.any())

    async def run(self) -> Proposal:
        bench, line, style = self._bench, self._line, self._style
        scales = (
            Scales.load(self._terms, line.scales, style)
            if line.scales
            else await self._first_scales()
        )
        if learned := bool(line.optimiser):
            seed = bench.rng.getrandbits(32)
            optimiser = Optimiser.load(line.optimiser, len(line.places), style, seed)
        else:
            optimiser = self._fresh(scales, np.ones(len(line.places)))
        best_fitness, best_code, rounds, flat_rounds = -math.inf, None, 0, 0
        while rounds == 0 or (self._goes_on(rounds) and flat_rounds < _MOST_FLAT_ROUNDS):
            rounds += 1
            points = optimiser.ask()
            if style.remeasures and (line.rounds + rounds) % _ROUNDS_A_PROBE == 0:
                scales = scales.with_news(await self._measure(points @ scales.basis.T))
            steps = scales.resolution(optimiser.covariance()) / 10
            codes = [self._written(row) for row in rounded(points @ scales.basis.T, steps)]
            fitnesses = await self._try(codes)
            if (top := fitnesses.max()) > best_fitness:
                best_fitness, best_code = top, codes[fitnesses.argmax()]
            if (merits := self._merits(fitnesses)).max() > merits.min():
                optimiser.tell(merits.tolist())
                learned = True
            elif learned:
                flat_rounds += 1
            else:  # A plateau, or nothing but failures: look again with other steps.
                bias = -1.5 * rounds if top == -math.inf else 0.0
                draws = [max(bench.rng.gauss(bias, 1.0), -12) for _ in line.places]
                optimiser = self._fresh(scales, np.exp(draws))
        if best_code is None:
            raise NoProposal("every change to the parent's constants failed")
        # With noise, the best sample is mostly the luckiest; the mean is the better bet.
        if learned and self._state.is_noisy:
            steps = scales.resolution(optimiser.covariance()) / 2
            best_code = self._written(rounded(scales.basis @ optimiser.mean, steps))
        if flat_rounds == _MOST_FLAT_ROUNDS:  # The rest of the burst would tell no more.
            rounds = _MOST_ROUNDS
        reached = msgspec.structs.replace(
            line,
            scales=scales.dump(),
            optimiser=optimiser.dump() if learned else b"",
            rounds=line.rounds + rounds,
            stale_rounds=line.stale_rounds + rounds,
        )
        count = len(line.places)
        name = f"{'tuned' if style.explores else 'polished'} {count} constant{'s' * (count > 1)}"
        pruned = tidy(best_code, keep_zeros=False)
        return Proposal(pruned, name, tuning=reached, unpruned=best_code * (pruned != best_code))

    async def _first_scales(self) -> Scales:
        """Weights that start afresh are drawn at random, to see more of the world."""
        rows = np.tile(self._values, (_PROBE_EPISODES, 1))
        for place, term in self._terms.items() if self._is_afresh else ():
            rows[:, place] = [self._bench.rng.gauss(0, 1) for _ in rows] if term.factor else 0
        moments = await self._measure(rows)
        return Scales.first(self._source, self._constants, self._terms, moments, self._style)

    async def _measure(self, rows: Vector) -> Vector:
        trials = list(zip(rows.tolist(), self._seeds(_PROBE_EPISODES), strict=False))
        return await measure(
            self._bench, self._code, self._constants, self._terms, trials, self._horizon
        )

    def _fresh(self, scales: Scales, steps: Vector) -> Optimiser:
        mean = np.linalg.solve(scales.basis, self._values)
        if self._is_afresh:
            mean[scales.measured()] = 0
        seed = self._bench.rng.getrandbits(32)
        return Optimiser(mean, self._style.reach * steps, self._style, seed)

    def _goes_on(self, rounds: int) -> bool:
        """A line that lasts takes longer bursts, so that its stored states stay few."""
        bench, scoring = self._bench, self._bench.parents[0].result
        assert scoring
        is_cheap = bench.steps < _SCORINGS_A_BURST * scoring.steps
        earned = _FEWEST_ROUNDS if self._state.is_noisy else self._line.rounds // 4
        most = _MOST_ROUNDS if is_cheap else min(max(earned, _FEWEST_ROUNDS), _MOST_ROUNDS)
        return rounds < most and bench.may_continue()

    def _seeds(self, count: int) -> Sequence[int]:
        """Fresh ones, so that the constants cannot fit the seeds that will score them."""
        settings = self._state.spec.evaluation
        if not self._state.is_noisy:
            return settings.seeds or ()
        return settings.fresh_seeds(self._bench.rng, count)

    async def _try(self, codes: list[str]) -> Vector:
        size = len(codes) // self._style.groups
        style, sign = self._style, self._state.task.sign
        groups = (
            self._bench.try_out(
                codes[first : first + size], self._seeds(style.seeds), self._horizon
            )
            for first in range(0, len(codes), size)
        )
        scores = [each.score for group in await asyncio.gather(*groups) for each in group]
        return np.array([-math.inf if score is None else sign * score for score in scores])

    def _merits(self, fitnesses: Vector) -> Vector:
        """Each one's lead over its own group."""
        if self._style.groups == 1:
            return fitnesses
        groups = fitnesses.reshape(self._style.groups, -1).clip(max=1e150)
        played = np.isfinite(groups)
        # From the worst of each group, so that equal scores give merits of exactly zero.
        leads = groups - np.where(played, groups, 1e150).min(1, keepdims=True)
        means = np.where(played, leads, 0).sum(1) / played.sum(1).clip(1)
        return np.ravel(leads - means[:, None])

    def _written(self, values: Vector) -> str:
        return rewrite(self._code, self._constants, values.tolist())
