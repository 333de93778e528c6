"""Holds what differs in the text for each kind of run: one view class each."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from rsi_engine.config.budget import shares_used
from rsi_engine.runs import events
from rsi_engine.runs.events import Event
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.study_state import RETURN_CHARTS, LabState, StudyState, TrainingState
from rsi_engine.runs.state.tuned import has_only_trials
from rsi_engine.runs.state.verify_state import VerifyState
from rsi_tui.rendering import estimates, study_results, text
from rsi_tui.rendering.terms import terms_of
from rsi_tui.rendering.text import one_line, table

_LEADERS_SHOWN = 5
_POINTS_PER_PRINTED_LINE = 10
_UNLISTED = (
    events.Started,
    events.Written,
    events.Referenced,
    events.Repeated,
    events.Sent,
    events.Compared,
)
_UNPRINTED = (
    events.Asked,
    events.Consulted,
    events.Replied,
    events.Rejected,
    events.Repaired,
    events.Inspected,
    events.Tested,
    events.Shortened,
    events.Stopped,
)
S = TypeVar("S", bound=RunState)


class RunView(ABC, Generic[S]):
    """Describes one kind of run in words. `view_of` picks the subclass that fits a state."""

    how_to_extend = ""

    def __init__(self, state: S) -> None:
        self.state = state

    @abstractmethod
    def setting(self) -> str:
        """Says in one line which method the run uses, and where it does its work."""

    @abstractmethod
    def progress(self, now: float) -> tuple[float | None, str]:
        """Returns the share of the run that is done, if it has a limit, and that in words."""

    @abstractmethod
    def work_done(self) -> str:
        """Says how much work the run did, for its result."""

    @abstractmethod
    def is_printed(self, event: Event) -> bool:
        """Says whether the event matters enough to get a line under `--no-ui`."""

    def is_in_activity(self, event: Event) -> bool:
        """Says whether the event gets a line in the app's activity stream."""
        if type(event) in _UNLISTED:
            return False
        if isinstance(event, (events.Asked, events.Rejected)):
            return bool(self.state.candidates[event.candidate].order.model)
        if isinstance(event, events.Scheduled):
            return event.purpose != "noise"
        if isinstance(event, events.Shortening):
            return event.episodes > 0
        return not isinstance(event, events.Unanswered) or event.dollars > 0

    def cost(self) -> str:
        """Says what the run spent on models, or nothing if this kind of run never calls one."""
        return ""

    def details(self) -> list[RenderableType]:
        """Returns the tables that `rsi-tui show` prints above the result."""
        return []


class SearchView(RunView[SearchState]):
    """Describes a search by its proposals, its leading candidates and what it has spent."""

    how_to_extend = "To go on, add a budget such as --minutes 5."

    def setting(self) -> str:
        spec = self.state.spec
        report = self.state.engine.sandbox
        method = spec.search if spec.controller == "mix" else f"{spec.search}, {spec.controller}"
        sandbox = report.backend if report else "starting"
        sandbox += ", in-process" if spec.evaluation.in_process else ""
        if has_only_trials(self.state):
            count = text.counted(len(self.state.task.space.settings), "setting")
            return f"tuning {count} · {sandbox} · no model"
        models = ", ".join(spec.models.proposers) or "no model"
        return f"{method} · {sandbox} · {models}"

    def progress(self, now: float) -> tuple[float | None, str]:
        budget = self.state.budget
        share = max(shares_used(budget, self.state.used(now)).values(), default=None)
        limit = f"/{budget.proposals:,}" if budget.proposals else ""
        terms = terms_of(self.state)
        used = self.state.usage.total
        parts = [f"{self.state.proposals:,}{limit} {terms.proposal}s"]
        if budget.episodes:
            counts = f"{text.compact(used.episodes)}/{text.compact(budget.episodes)}"
            parts.append(f"{counts} {terms.evaluation}s")
        if budget.dollars:
            parts.append(f"{text.dollars(used.dollars)}/{text.dollars(budget.dollars)}")
        return share, " · ".join(parts)

    def work_done(self) -> str:
        terms = terms_of(self.state)
        evaluations = text.counted(self.state.usage.total.episodes, terms.evaluation)
        return f"{text.counted(self.state.proposals, terms.proposal)}, {evaluations}"

    def is_printed(self, event: Event) -> bool:
        if isinstance(event, events.Settled):
            return self.state.candidates[event.candidate] is self.state.best
        if isinstance(event, events.Decided):
            return event.kind in ("plan", "reseed", "stagnation", "retirement")
        if isinstance(event, events.Measured):
            return event.panel == "heldout" or bool(event.error)
        if isinstance(event, events.Scheduled):
            return event.purpose in ("pick", "test")
        return self.is_in_activity(event) and not isinstance(event, _UNPRINTED)

    def cost(self) -> str:
        total = self.state.usage.total
        if not (self.state.spec.models.proposers or total.calls):
            return "$0.00, no model"
        tokens = f"{text.compact(total.tokens)} tokens"
        return f"{text.counted(total.calls, 'call')}, {tokens}, {text.dollars(total.known_dollars)}"

    def details(self) -> list[RenderableType]:
        if self.state.best is None:
            return []
        return [self._leaders(), Text(), self._usage(), Text()]

    def _leaders(self) -> Table:
        rows = table("Candidate", ">Search score", "Operator", "Change")
        for each in self.state.leaders.ranking()[:_LEADERS_SHOWN]:
            score = estimates.score_text(each, self.state)
            rows.add_row(each.id, score, each.order.operator, one_line(each.title, limit=120))
        return rows

    def _usage(self) -> Table:
        terms = terms_of(self.state)
        counted = [f">{noun.capitalize()}s" for noun in (terms.proposal, terms.evaluation)]
        rows = table("Used by", counted[0], ">Failed", counted[1], ">Calls", ">Tokens", ">Cost")
        usage = self.state.usage
        for name, used in (*usage.by_operator.items(), *usage.by_model.items()):
            counts = (used.asked, used.failed, used.episodes, used.calls, used.tokens)
            cost = text.dollars(used.known_dollars)
            rows.add_row(one_line(name), *(f"{count:,}" for count in counts), cost)
        return rows


class VerifyView(SearchView):
    """Describes the judging of one change by how far its test has got."""

    how_to_extend = ""

    def setting(self) -> str:
        report = self.state.engine.sandbox
        return f"verify · {report.backend}" if report else "verify · starting"

    def progress(self, now: float) -> tuple[float | None, str]:
        confirmation = self.state.confirmation
        if self.state.verdict:
            return 1.0, self.work_done()
        if confirmation is None:
            return 0.0, self.work_done()
        return confirmation.evaluations_used / confirmation.plan.evaluations, self.work_done()

    def work_done(self) -> str:
        return f"{text.counted(self.state.usage.total.episodes, 'run')} of the command"

    def is_printed(self, event: Event) -> bool:
        is_result = isinstance(event, events.Settled)
        return is_result or super().is_printed(event)

    def is_in_activity(self, event: Event) -> bool:
        is_of_a_search = isinstance(event, events.Confirming | events.Picked)
        return not is_of_a_search and super().is_in_activity(event)

    def cost(self) -> str:
        return ""

    def details(self) -> list[RenderableType]:
        return []


class StudyView(RunView[StudyState]):
    """Describes a training run or a lab by its seeds, its device and the results it reports."""

    def setting(self) -> str:
        seeds = text.counted(len(self.state.study.seeds), "seed")
        return f"{self.state.method} · {self.state.engine.device or 'starting'} · {seeds}"

    def progress(self, now: float) -> tuple[float | None, str]:
        return self.state.results.done, f"{self.state.results.done:.0%}"

    def work_done(self) -> str:
        return f"{text.counted(len(self.state.study.seeds), 'seed')}, on {self.state.engine.device}"

    def is_printed(self, event: Event) -> bool:
        if isinstance(event, events.Observed):
            points = self.state.results.curves[event.chart][event.arm]
            return len(points) % _POINTS_PER_PRINTED_LINE == 0
        if isinstance(event, events.Noticed):
            return event.level != "limit"  # Limits are printed with the results.
        return isinstance(event, events.Opened | events.Steered)


class TrainingView(StudyView):
    """Describes a training run by its steps, and prints only its curves of returns."""

    state: TrainingState
    how_to_extend = "To go on, add --steps or --minutes."

    def progress(self, now: float) -> tuple[float | None, str]:
        limit = f"/{text.compact(self.state.total_steps)}" if self.state.has_step_limit else ""
        return self.state.share_done(now), f"{text.compact(self.state.steps)}{limit} steps"

    def work_done(self) -> str:
        return f"{self.state.steps:,} steps, {super().work_done()}"

    def is_in_activity(self, event: Event) -> bool:
        is_minor = isinstance(event, events.Observed) and event.chart not in RETURN_CHARTS
        return not is_minor and super().is_in_activity(event)

    def is_printed(self, event: Event) -> bool:
        if isinstance(event, events.Observed):
            return event.chart == RETURN_CHARTS[1]
        return super().is_printed(event)

    def details(self) -> list[RenderableType]:
        pairs = (f"{key} {text.setting(value)}" for key, value in self.state.study.settings.items())
        settings = Text.assemble(("Settings  ", "bold"), ", ".join(pairs), "\n")
        if not self.state.results.conclusions:
            return [settings]
        return [study_results.results_table(self.state.results), Text(), settings]


class LabView(StudyView):
    """Describes a lab. Its candidates only illustrate it, so their scores get no activity line."""

    def is_in_activity(self, event: Event) -> bool:
        return not isinstance(event, events.Settled) and super().is_in_activity(event)


_VIEWS: dict[type[RunState], type[RunView[Any]]] = {
    SearchState: SearchView,
    VerifyState: VerifyView,
    TrainingState: TrainingView,
    LabState: LabView,
}


def view_of(state: RunState) -> RunView[Any]:
    return _VIEWS[type(state)](state)
