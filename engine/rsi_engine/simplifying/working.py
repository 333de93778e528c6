"""Carries out the steps of shortening a policy in the sandbox. Each ends by logging an event."""

from rsi_engine.proposing.operators.base import OperatorContext
from rsi_engine.runs import events
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.shortening import Shortening
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.simplifying import steps
from rsi_engine.simplifying.dropping import Dropped, drop
from rsi_engine.simplifying.retuning import retune
from rsi_engine.simplifying.rewriting import cleaned, levelled, with_digits
from rsi_engine.simplifying.weights import weigh
from rsi_engine.tuning.constants import find_constants

# Each part of a trial gets the episodes of the whole, divided by one of these.
_FOR_SCORING = 100
_FOR_EACH_CUT = 800
_FOR_TUNING = 14
_MIN_SCORING_SEEDS = 8
_MIN_CUT_SEEDS = 2


async def take(writer: EventWriter[SearchState], evaluator: Evaluator, step: steps.Step) -> None:
    """Does one step."""
    shortening = writer.state.shortening
    assert shortening
    work = _Work(writer, evaluator, shortening)
    with writer.live.doing(shortening.plan.candidate, "being shortened") as job:
        job.done = min(shortening.episodes / shortening.plan.episodes, 1.0)
        match step:
            case steps.Trial():
                writer.log(await work.trial(step))
            case steps.Test():
                writer.log(await work.test(step))
            case steps.Offer():
                writer.log(await work.offer(step))


class _Work:
    def __init__(
        self, writer: EventWriter[SearchState], evaluator: Evaluator, shortening: Shortening
    ) -> None:
        self._writer = writer
        self._state = writer.state
        self._evaluator = evaluator
        self._shortening = shortening
        self._plan = shortening.plan
        self._winner = self._state.candidates[self._plan.candidate]

    async def trial(self, step: steps.Trial) -> events.Shortened:
        trials = self._shortening.trials
        rng = self._state.rng("shorten", self._state.moves, len(trials))
        context = OperatorContext(self._state, self._winner, rng, self._evaluator)
        try:
            code, cuts = await self._changed(context, step)
        finally:
            self._evaluator.unlogged_episodes -= context.episodes
        known = {each.code: each.scores for each in trials}
        scores = known.get(code)
        if scores is None:
            count = max(self._plan.episodes // _FOR_SCORING, _MIN_SCORING_SEEDS)
            outcome = await self._evaluator.score(code, self._seeds("short trials", count))
            scores = outcome.scores
            context.episodes += outcome.episodes
            context.steps += outcome.steps
        return events.Shortened(
            change=step.change,
            parent=step.parent,
            cuts=cuts,
            code=code,
            numbers=len(find_constants(code)),
            scores=scores,
            episodes=context.episodes,
            steps=context.steps,
        )

    async def test(self, step: steps.Test) -> events.Compared:
        code = self._shortening.trials[step.trial].code
        outcome = await self._evaluator.score(code, self._seeds("short test", step.pairs))
        return events.Compared(
            trial=step.trial, scores=outcome.scores, episodes=outcome.episodes, steps=outcome.steps
        )

    async def offer(self, step: steps.Offer) -> events.Offered:
        trial = self._shortening.trials[step.trial]
        heldout = self._state.spec.evaluation.heldout_seeds
        score = None
        error = None
        if heldout:
            outcome = await self._evaluator.score(trial.code, heldout, "final")
            score = outcome.score
            error = self._evaluator.describe_failure(outcome)
        return events.Offered(
            name=step.name,
            code=trial.code,
            numbers=trial.numbers,
            max_loss=step.max_loss,
            heldout=score,
            error=error,
        )

    async def _changed(self, context: OperatorContext, step: steps.Trial) -> Dropped:
        if step.change == "none":
            return Dropped(str(self._winner.code), ())
        code = self._shortening.trials[step.parent].code
        cuts: tuple[int, ...] = ()
        if step.change == "level":
            # Levelling needs every sum to have the input, even at a weight of zero.
            code = levelled(self._winner.unpruned or code)
        elif step.change == "round":
            code = with_digits(code, step.amount)
        elif step.change == "tune":
            episodes = self._plan.episodes // _FOR_TUNING
            code = await retune(context, await weigh(context, code), episodes, self._has_time)
        else:
            count = max(self._plan.episodes // _FOR_EACH_CUT, _MIN_CUT_SEEDS)
            seeds = self._state.draw_seeds(context.rng, count)
            weights = await weigh(context, code)
            allowed = self._plan.small_loss
            code, cuts = await drop(context, weights, step.amount, seeds, allowed, step.spared)
        return Dropped(cleaned(code), cuts)

    def _seeds(self, purpose: str, count: int) -> list[int]:
        """Draws the same seeds whenever it is called, until the search goes on."""
        return self._state.draw_seeds(self._state.rng(purpose, self._state.moves), count)

    def _has_time(self) -> bool:
        now = self._state.clock.seconds_at(self._writer.now())
        return now < steps.trials_deadline(self._shortening)
