"""Builds prompts from the Jinja templates in `templates/`, or from a user's own versions."""

import functools
from typing import TYPE_CHECKING, Any

from rsi_engine.config.spec import AGENT
from rsi_engine.files import parsing
from rsi_engine.models.prompt import Prompt
from rsi_engine.proposing.prompts import results, views
from rsi_engine.proposing.prompts.angles import angle
from rsi_engine.proposing.prompts.loading import CACHE_POINT, RETIRED_TEMPLATE, new_environment
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.tasks.repository.context import nearest_profiled
from rsi_engine.util.errors import UsageError
from rsi_engine.util.keys import masked

if TYPE_CHECKING:
    import jinja2

_MAX_CACHE_POINTS = 3
_MAX_SIBLINGS = 64


class Prompts:
    """Renders one run's prompts. A `brief` prompt leaves out whatever it can do without."""

    def __init__(self, folder: RunFolder, state: SearchState, variables: dict[str, Any]) -> None:
        """`variables` describe the task and its sandbox, and are given to every template."""
        self._folder = folder
        self._state = state
        self._described = variables
        self._repository = variables.get("repository")

    @functools.cached_property
    def system(self) -> str:
        """Returns the system prompt."""
        return self._render("system", self._variables(brief=False)).text

    def for_candidate(self, candidate: Candidate, purpose: str, brief: bool) -> Prompt:
        """Returns the prompt that asks for a candidate's program, or for its repair."""
        order = candidate.order
        variables = self._variables(brief, candidate)
        programs = variables["candidates"]
        own = programs[candidate.id]
        parents = [programs[id] for id in (order.parents[:2] if brief else order.parents)]
        first_parent = parents[0] if parents else variables["start"]
        variables |= {
            "candidate": own,
            "parents": parents,
            "shown": own if candidate.is_in_repair else first_parent,
            "inspirations": [] if brief else [programs[id] for id in order.inspirations],
            "problem": own.problem,
            "guidance": order.guidance,
            "sibling": self._earlier_siblings(candidate),
            "angle": self._angle(candidate),
            "show_seeds": order.show_seeds,
        }
        prompt = self._render(self._template_for(candidate), variables)
        if variables["is_agent"]:  # A user's own templates may know nothing of agents.
            answer = self._render("answer-agent", variables).text
            if answer not in prompt.text:
                instead = "Whatever is said above about the form of an answer, do as follows."
                return prompt._replace(text=f"{prompt.text}\n\n{instead}\n\n{answer}")
        return prompt

    def for_question(self, question: events.Consulted, brief: bool) -> Prompt:
        """Returns the prompt for a question that the search asks, such as for a plan."""
        variables = self._variables(brief)
        ids = question.candidates[:1] if brief else question.candidates
        variables["inspirations"] = [variables["candidates"][id] for id in ids]
        return self._render(question.template, variables | question.variables)

    def _earlier_siblings(self, candidate: Candidate) -> int:
        """Counts the latest candidates before this one that would have had the same prompt."""
        if candidate.is_in_repair or self._state.spec.search == "sample":  # Its point is sameness.
            return 0
        numbers = range(max(candidate.number - _MAX_SIBLINGS, 0), candidate.number)
        orders = (self._state.candidates[f"c{number}"].order for number in numbers)
        return sum(_request_of(each) == _request_of(candidate.order) for each in orders)

    def _angle(self, candidate: Candidate) -> str:
        """Points a proposal to one of its parent's hot spots, if a profile shows any."""
        if not self._repository or candidate.is_in_repair or self._state.spec.search == "sample":
            return ""
        candidates = self._state.candidates
        profiled = nearest_profiled(candidates, candidates.first_parent(candidate))
        return angle(profiled.hot_spots, candidate.number - 1) if profiled else ""

    def _template_for(self, candidate: Candidate) -> str:
        if self._repository and (self._folder.prompts / RETIRED_TEMPLATE).exists():
            return RETIRED_TEMPLATE.removesuffix(".md")  # The run began with it, and so keeps it.
        return "repair" if candidate.is_in_repair else candidate.order.operator

    def _variables(self, brief: bool, asking: Candidate | None = None) -> dict[str, Any]:
        """Returns what every template is given."""
        state = self._state
        is_agent = bool(asking and asking.order.model == AGENT and state.spec.models.agent)
        programs = views.Programs(state, self._repository, asking, brief, is_agent)
        return self._run_variables | {
            "brief": brief,
            "is_agent": is_agent,
            "candidates": programs,
            "start": programs[START],
            "has_blocks": parsing.has_blocks(str(state.candidates[START].code)),
            "harness": state.candidates[START].harness,
            "hint": state.hint,
            "noise": results.noise(state),
            "demands": results.demands(state, self._described.get("style_tools", ())),
        }

    @functools.cached_property
    def _run_variables(self) -> dict[str, Any]:
        given = self._described
        settings = self._state.spec.evaluation
        frozen = views.run_views(self._state.task, settings, given["sandbox"], given["environment"])
        if self._repository:
            frozen["repository"] = views.RepositoryView(
                self._repository.map, self._repository.rules
            )
        return given | frozen

    def _render(self, name: str, variables: dict[str, Any]) -> Prompt:
        import jinja2

        try:
            template = self._templates.get_template(f"{name}.md")
            return _with_cache_points(masked(template.render(variables).strip()))
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            where = self._folder.prompts
            raise UsageError(f"The {name} prompt fails: {error}. Mend it in {where}.") from error

    @functools.cached_property
    def _templates(self) -> "jinja2.Environment":
        jinja = new_environment(self._folder.prompts)
        # Macros see no variables, so what they need of the run comes with these filters.
        jinja.filters["attempts"] = self._attempts
        jinja.filters["measurements"] = self._measurements
        jinja.filters["printed"] = self._printed
        return jinja

    def _attempts(self, program: views.ProgramView) -> list[str]:
        return results.attempts(self._state.candidates[program.id])

    def _measurements(self, program: views.ProgramView, with_seeds: bool) -> list[str]:
        return results.measurements(self._state, self._state.candidates[program.id], with_seeds)

    def _printed(self, program: views.ProgramView) -> str:
        return program.result.output if program.result and self._described["shows_output"] else ""


def _request_of(order: events.Asked) -> tuple[object, ...]:
    return order.operator, order.parents, order.inspirations, order.model, order.generation


def _with_cache_points(rendered: str) -> Prompt:
    text = ""
    points = []
    for part in rendered.split(CACHE_POINT):
        if text.strip() and part.strip():  # A provider refuses a block that is only white space.
            points.append(len(text))
        text += part
    return Prompt(text, tuple(points[:_MAX_CACHE_POINTS]))
