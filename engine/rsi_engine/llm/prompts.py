"""Builds prompts from the Jinja templates in `templates/`, or from a user's own versions."""

import functools
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rsi_engine.core import events
from rsi_engine.core.candidates import START, Candidate
from rsi_engine.core.search_state import SearchState
from rsi_engine.programs import parsing
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError, suggest
from rsi_engine.util.files import read_text

if TYPE_CHECKING:
    import jinja2

TEMPLATES = Path(__file__).with_name("templates")


class Prompts:
    """Renders one run's prompts. A `brief` prompt leaves out whatever it can do without."""

    def __init__(self, folder: RunFolder, state: SearchState, variables: dict[str, Any]) -> None:
        """`variables` describe the task and its sandbox, and are given to every template."""
        self._folder, self._state, self._variables = folder, state, variables
        self._variables |= {"task": state.task, "settings": state.spec.evaluation}

    @functools.cached_property
    def system(self) -> str:
        return self._render("system", brief=False)

    def for_candidate(self, candidate: Candidate, purpose: str, brief: bool) -> str:
        order, known = candidate.order, self._state.candidates
        repairs_code = purpose == "repair" and candidate.code is not None
        parents = [known[id] for id in order.parents[: 2 if brief else None]]
        inspirations = [] if brief else [known[id] for id in order.inspirations]
        programs = {"candidate": candidate, "parents": parents, "inspirations": inspirations}
        advice = {"guidance": order.guidance, "show_seeds": order.show_seeds}
        name = "repair" if repairs_code else order.operator
        return self._render(name, brief=brief, problem=candidate.problem, **programs, **advice)

    def for_question(self, question: events.Consulted, brief: bool) -> str:
        known = self._state.candidates
        examples = [known[id] for id in question.candidates[: 1 if brief else None]]
        variables = question.variables
        return self._render(question.template, brief=brief, inspirations=examples, **variables)

    def _render(self, name: str, **variables: Any) -> str:
        import jinja2

        start = self._state.candidates[START]
        has_blocks = parsing.has_blocks(str(start.code))
        common = {"start": start, "has_blocks": has_blocks, "hint": self._state.hint}
        try:
            template = self._templates.get_template(f"{name}.md")
            return template.render(self._variables | common | variables).strip()
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            where = self._folder.prompts
            raise UsageError(f"The {name} prompt fails: {error}. Mend it in {where}.") from error

    @functools.cached_property
    def _templates(self) -> "jinja2.Environment":
        return _jinja([self._folder.prompts, TEMPLATES])


def read_overrides(folder: Path) -> dict[str, bytes]:
    """Reads a user's templates, and checks them now, while a mistake costs nothing."""
    import jinja2.meta

    if not folder.is_dir():
        raise UsageError(f"--prompts {folder} is not a folder.")
    jinja = _jinja([TEMPLATES])

    def variables(text: str) -> set[str]:
        return jinja2.meta.find_undeclared_variables(jinja.parse(text))

    shipped = {path.name: path.read_text("utf-8") for path in sorted(TEMPLATES.glob("*.md"))}
    known = set().union(*map(variables, shipped.values()))
    overrides = {}
    for path in sorted(folder.glob("[!.]*")):
        if (name := path.name.lower()) not in shipped:
            raise UsageError(f"{path} is not the name of a prompt. {suggest(name, shipped)}")
        text = read_text(path)
        try:
            unknown = sorted(variables(text) - known)
        except jinja2.TemplateSyntaxError as error:
            raise UsageError(f"{path}, line {error.lineno}: {error.message}") from None
        if unknown:
            advice = suggest(unknown[0], sorted(known))
            raise UsageError(f"{path} uses {unknown[0]!r}, which no prompt is given. {advice}")
        overrides[name] = text.encode()
    return overrides


def _jinja(folders: list[Path]) -> "jinja2.Environment":
    import jinja2.sandbox

    jinja = jinja2.sandbox.SandboxedEnvironment(
        loader=jinja2.FileSystemLoader(folders),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    jinja.filters |= {"fenced": _fenced, "number": "{:.6g}".format}
    return jinja


def _fenced(text: str, language: str = "") -> str:
    """Wraps text in a code fence longer than any inside it, so that it cannot break out."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
