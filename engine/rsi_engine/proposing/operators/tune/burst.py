"""Makes one `tune` proposal: a burst of a few rounds of CMA-ES over a program's constants.

If the task takes fresh seeds, it trains on those, so that constants cannot fit the seeds that score
them. With noise, the child is an average of the optimiser's recent means, and not its luckiest
sample. Its constants are rounded to the digits that the optimiser can tell apart.
"""

import asyncio
import math
from collections.abc import Sequence

import msgspec
import numpy as np

from rsi_engine.files.source import source_of
from rsi_engine.files.tidy import tidy
from rsi_engine.proposing.operators.base import OperatorContext, Proposal, TrialsFailed
from rsi_engine.proposing.operators.tune.chain import TuningChain
from rsi_engine.proposing.operators.tune.probe import measure
from rsi_engine.runs.state.candidates import START
from rsi_engine.tuning.constants import find_constants, rewrite, rounded
from rsi_engine.tuning.descriptions import describe_constants
from rsi_engine.tuning.optimiser import Optimiser, Vector
from rsi_engine.tuning.scales import Scales
from rsi_engine.tuning.terms import find_terms
from rsi_sandbox.outcomes import Outcome

_MIN_ROUNDS = 3
_MAX_ROUNDS = 20
_SCORINGS_PER_BURST = 8
"""A burst costs about this many times what it costs to score the program that it proposes."""
_PROBE_EPISODES = 6
_ROUNDS_PER_PROBE = 5
_MAX_FLAT_ROUNDS = 2  # In a flat round, all samples score the same.
_VERBS = {"restart": "tuned", "widen": "retuned", "polish": "polished"}
_AVERAGED_SHARE = 0.1  # The optimiser's mean is averaged over about this share of the last rounds.


class Burst:
    """Continues a chain's optimiser for some rounds, and proposes the best constants found."""

    _scales: Scales  # `run` sets these two, since finding the scales may take episodes.
    _optimiser: Optimiser

    def __init__(self, context: OperatorContext, chain: TuningChain) -> None:
        self._context = context
        self._state = context.state
        self._chain = chain
        self._config = chain.restart.config(is_noisy=self._state.is_noisy)
        self._horizon = chain.horizon(is_noisy=self._state.is_noisy)

        self._code = chain.template or self._state.candidates[chain.origin].full_code
        self._source = source_of(self._code)
        constants = find_constants(self._code)
        self._constants = [constants[place] for place in chain.places]
        self._values = np.array([constant.value for constant in self._constants])
        is_policy = context.evaluator.task.is_policy
        self._terms = find_terms(self._source, self._constants) if is_policy else {}
        has_nothing_to_keep = self._state.is_noisy or not self._values.any()
        # A template's weights are zero already, and its offsets are where they should start.
        is_discarded = has_nothing_to_keep and not chain.template
        self._starts_from_zero = self._config.explores and is_discarded

        self._rounds = 0
        self._flat_rounds = 0
        self._has_learned = bool(chain.optimiser)
        self._average = np.frombuffer(chain.average, "<f8")
        self._best_fitness = -math.inf
        self._best_code: str | None = None

    async def run(self) -> Proposal:
        """Runs one round, and more for as long as the burst's allowance lasts."""
        self._scales = await self._first_scales()
        self._optimiser = self._first_optimiser()
        await self._run_round()
        while self._has_another_round():
            await self._run_round()
        if self._best_code is None:
            raise TrialsFailed(f"every change to the constants failed: {self._context.last_error}")
        # With noise, the best sample is mostly the luckiest, and even the mean jitters.
        if self._state.is_noisy and len(self._average):
            return self._proposal(self._code_with(rounded(self._average, self._resolution() / 5)))
        return self._proposal(self._best_code)

    @property
    def _chain_rounds(self) -> int:
        return self._chain.rounds + self._rounds

    async def _run_round(self) -> None:
        job = self._context.job
        job.stage = f"tuning {len(self._constants)} constants, round {self._chain_rounds + 1}"
        job.done = self._share_done()
        self._rounds += 1

        codes = await self._sample()
        fitnesses = await self._fitnesses(codes)
        if fitnesses.max() > self._best_fitness:
            self._best_fitness = fitnesses.max()
            self._best_code = codes[fitnesses.argmax()]

        advantages = self._advantages(fitnesses)
        if advantages.max() > advantages.min():
            self._learn(advantages)
        elif self._has_learned:
            self._flat_rounds += 1
        else:
            self._try_other_steps(has_failed=fitnesses.max() == -math.inf)

    async def _sample(self) -> list[str]:
        """Returns the programs of one round."""
        weights = self._scales.measured() if self._config.floor else []
        points = self._optimiser.ask(weights)
        if self._config.remeasures and self._chain_rounds % _ROUNDS_PER_PROBE == 0:
            moments = await self._measure(points @ self._scales.basis.T)
            self._scales = self._scales.updated(moments)
        rows = rounded(points @ self._scales.basis.T, self._resolution() / 10)
        return [self._code_with(row) for row in rows]

    def _learn(self, advantages: Vector) -> None:
        self._optimiser.tell(advantages.tolist())
        self._has_learned = True
        mean = self._scales.basis @ self._optimiser.mean
        if len(self._average):
            weight = min(1 / (_AVERAGED_SHARE * self._chain_rounds), 1.0)
            self._average = self._average + weight * (mean - self._average)
        else:
            self._average = mean

    def _try_other_steps(self, *, has_failed: bool) -> None:
        """Starts again with random step sizes: any on a plateau, and smaller ones if all failed."""
        bias = -1.5 * self._rounds if has_failed else 0.0
        exponents = [max(self._context.rng.gauss(bias, 1.0), -12) for _ in self._constants]
        self._optimiser = self._new_optimiser(np.exp(exponents))

    def _proposal(self, code: str) -> Proposal:
        verb = _VERBS[self._chain.restart.move]
        count = len(self._constants)
        noun = "constant" if count == 1 else "constants"
        before = find_constants(self._context.parents[0].full_code)
        description = describe_constants(code, before, find_constants(code))
        pruned = tidy(code, keep_zeros=False)
        unpruned = "" if pruned == code else code
        return Proposal(pruned, f"{verb} {count} {noun}", description, self._progress(), unpruned)

    def _progress(self) -> TuningChain:
        rounds = self._rounds
        if self._flat_rounds == _MAX_FLAT_ROUNDS:  # The rest of the burst would tell no more.
            rounds = _MAX_ROUNDS
        return msgspec.structs.replace(
            self._chain,
            scales=self._scales.dump(),
            optimiser=self._optimiser.dump() if self._has_learned else b"",
            average=self._average.astype("<f8").tobytes() if self._state.is_noisy else b"",
            rounds=self._chain.rounds + rounds,
            stale_rounds=self._chain.stale_rounds + rounds,
        )

    async def _first_scales(self) -> Scales:
        """Loads the chain's scales, or measures the policy's inputs to find the first ones."""
        if self._chain.scales:
            return Scales.load(self._terms, self._chain.scales)
        moments = await self._measure(self._probed_values())
        constants = list(self._constants)
        is_generated = self._state.task.program is None and not self._state.spec.models.proposers
        if self._starts_from_zero and is_generated:
            # Nobody chose these weights' sizes, so they say nothing of how large a step should be.
            for place in self._terms:
                constants[place] = constants[place]._replace(value=0.0)
        return Scales.first(self._source, constants, self._terms, moments, self._config)

    def _probed_values(self) -> Vector:
        """Returns the constants for each episode of the first probe."""
        rows = np.tile(self._values, (_PROBE_EPISODES, 1))
        has_learned = self._context.parents[0].fitness > self._state.candidates[START].fitness
        if self._chain.template or (self._starts_from_zero and not has_learned):
            # Random weights visit more states than a policy that has learned nothing.
            for place, term in self._terms.items():
                if term.factor:
                    rows[:, place] = [self._context.rng.gauss(0, 1) for _ in rows]
                elif self._starts_from_zero:
                    rows[:, place] = 0
        return rows

    async def _measure(self, rows: Vector) -> Vector:
        trials = list(zip(rows.tolist(), self._seeds(_PROBE_EPISODES), strict=False))
        return await measure(
            self._context, self._code, self._constants, self._terms, trials, self._horizon
        )

    def _first_optimiser(self) -> Optimiser:
        size = len(self._constants)
        if not self._chain.optimiser:
            return self._new_optimiser(np.ones(size))
        seed = self._context.rng.getrandbits(32)
        return Optimiser.load(self._chain.optimiser, size, self._config, seed)

    def _new_optimiser(self, steps: Vector) -> Optimiser:
        mean = np.linalg.solve(self._scales.basis, self._values)
        if self._starts_from_zero:
            mean[self._scales.measured()] = 0
        seed = self._context.rng.getrandbits(32)
        return Optimiser(mean, self._config.step_size * steps, self._config, seed)

    def _resolution(self) -> Vector:
        return self._scales.resolution(self._optimiser.covariance())

    def _has_another_round(self) -> bool:
        if self._share_done() >= 1 or not self._context.may_continue():
            return False
        return self._flat_rounds < _MAX_FLAT_ROUNDS

    def _share_done(self) -> float:
        """Limits the burst. A long chain gets longer bursts, so that it stores fewer states."""
        scoring = self._context.parents[0].result
        assert scoring
        allowance = _SCORINGS_PER_BURST * scoring.steps
        by_steps = self._context.steps / allowance if allowance else 1.0
        min_rounds = _MIN_ROUNDS
        if not self._state.is_noisy:
            min_rounds = max(min_rounds, self._chain.rounds // 4)
        return max(self._rounds / _MAX_ROUNDS, min(by_steps, self._rounds / min_rounds))

    def _seeds(self, count: int) -> Sequence[int]:
        """Draws fresh seeds, so that the constants cannot overfit those that will score them."""
        if self._state.is_noisy:
            return self._state.draw_seeds(self._context.rng, count)
        return self._state.search_seeds

    async def _fitnesses(self, codes: list[str]) -> Vector:
        """Scores each group of programs on its own seeds. A failure gets minus infinity."""
        size = len(codes) // self._config.groups
        count = self._config.seeds_at(self._chain_rounds)
        seeds = [self._seeds(count) for _ in range(self._config.groups)]
        if self._context.task.is_policy and len(seeds[0]) == 1:
            own_seeds = [seed for [seed] in seeds for _ in range(size)]
            outcomes = await self._context.play_each(codes, own_seeds, self._horizon)
        else:
            evaluations = (
                self._context.evaluate(codes[number * size :][:size], each, self._horizon)
                for number, each in enumerate(seeds)
            )
            outcomes = [each for group in await asyncio.gather(*evaluations) for each in group]
        return np.array([self._fitness(outcome) for outcome in outcomes])

    def _fitness(self, outcome: Outcome) -> float:
        if outcome.score is None:
            return -math.inf
        fitness = self._state.task.sign * outcome.score
        survival = self._chain.survival
        length = outcome.steps / len(outcome.scores)
        if self._config.ignores_bonus:
            fitness -= survival.removed_bonus(length)
        if self._config.ignores_penalty and self._horizon and length < self._horizon:
            fitness += survival.penalty
        return fitness

    def _advantages(self, fitnesses: Vector) -> Vector:
        """Subtracts its group's mean from each fitness, since groups play different seeds."""
        if self._config.groups == 1:
            return fitnesses
        groups = fitnesses.reshape(self._config.groups, -1).clip(max=1e150)
        played = np.isfinite(groups)
        # Measured from the worst of each group, so that equal scores give exactly zero.
        leads = groups - np.where(played, groups, 1e150).min(1, keepdims=True)
        means = np.where(played, leads, 0).sum(1) / played.sum(1).clip(1)
        return np.ravel(leads - means[:, None])

    def _code_with(self, values: Vector) -> str:
        return rewrite(self._code, self._constants, values.tolist())
