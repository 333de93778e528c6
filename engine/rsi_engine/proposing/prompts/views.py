"""Defines what templates can read: frozen copies of the engine's objects.

Users' templates, which stored runs keep, read these names. So a name may be added here but never
removed, while the engine's own classes are free to change.

A template gets these variables. The prompts for plans, votes, tactics and reflections have no
`candidate`, `shown`, `parents`, `guidance` or `problem`.

    task, settings, sandbox, environment  The task, its limits, its Python and its spaces
    start, parents, inspirations          The starting program, and lists of programs
    candidate, shown                      The program being asked for; the one that edits apply to
    demands                               A sentence for each guard, and for keeping the results
    sibling                               How many of the latest candidates had the same request
    guidance, hint, noise                 Text from the search, from the user, and on luck
    problem                               The `kind`, `error` and `detail` of the last rejection
    brief, is_agent, has_blocks           Whether it must be short, is for an agent, or has blocks
    cache_point                           A mark to put after text that later prompts repeat
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from rsi_engine.config.spec import Evaluation
from rsi_engine.config.task import TaskSpec
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.repository.context import RepositoryContext, View
from rsi_engine.tasks.repository.conventions import Rules
from rsi_sandbox.protocol import Environment, Report

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_View = TypeVar("_View", bound="DataclassInstance")
_OTHER_TOOLS = ("openevolve", "shinka", "skydiscover", "harbor")


@dataclass(frozen=True)
class CommandsView:
    """Holds the commands that build, check and measure a repository."""

    command: str
    check: str | None
    setup: str | None
    edit: tuple[str, ...]


@dataclass(frozen=True)
class TaskView:
    """Is `task`. Only a task that is a repository has a `repository`."""

    name: str
    kind: str
    description: str
    program: str | None
    file_name: str
    suffix: str
    language: str
    maximise: bool
    sign: int
    metric: str | None
    env_id: str
    env_args: dict[str, Any]
    instances: tuple[str, ...]
    allow_non_finite: bool
    holds_out_data: bool
    has_outside_code: bool
    is_foreign: bool  # Whether it is another tool's task.
    cautions: tuple[str, ...]
    notes: tuple[str, ...]
    cascade: tuple[float, ...] | None
    prefers_rewrites: bool
    prefers_new: bool
    max_length: int | None
    descriptors: tuple[str, ...]
    repository: CommandsView | None


@dataclass(frozen=True)
class SettingsView:
    """Is `settings`, which say how programs are scored."""

    seeds: tuple[int, ...] | None
    heldout_seeds: tuple[int, ...] | None
    timeout: float | None
    call_timeout: float | None
    memory: int | None
    max_steps: int | None
    env_args: dict[str, Any]
    metric: str | None
    sandbox: str
    image: str | None
    base_image: str | None
    cluster: str | None
    in_process: bool
    unconfined: bool


@dataclass(frozen=True)
class SandboxView:
    """Is `sandbox`, which says what a program can count on."""

    backend: str
    python: str
    libraries: tuple[str, ...]
    gaps: dict[str, str]
    slots: int
    confined: bool


@dataclass(frozen=True)
class SpaceView:
    """Describes a Gymnasium space."""

    kind: str
    text: str
    shape: tuple[int, ...]
    dtype: str
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]


@dataclass(frozen=True)
class EnvironmentView:
    """Is `environment`. It is empty unless the task is a Gymnasium environment."""

    doc: str
    observation: SpaceView | None
    action: SpaceView | None
    max_steps: int


@dataclass(frozen=True)
class OrderView:
    """Says how a program was asked for."""

    seq: int
    time: float
    candidate: str
    operator: str
    parents: tuple[str, ...]
    inspirations: tuple[str, ...]
    model: str | None
    group: str | None
    chain: str | None
    line: str | None  # Another name for `chain`.
    generation: int | None
    guidance: str
    show_seeds: bool
    unlike: tuple[str, ...]
    max_similarity: float | None
    values: dict[str, float]
    requested: bool


@dataclass(frozen=True)
class ScoresView:
    """Holds a program's scores on some seeds."""

    score: float | None
    scores: tuple[float, ...]
    metrics: dict[str, float]


@dataclass(frozen=True)
class ResultView(ScoresView):
    """Holds all that is known from scoring a program on the search's seeds."""

    seq: int
    time: float
    candidate: str
    fingerprint: str
    feedback: str
    output: str
    trace: str
    contract: str
    episodes: int
    steps: int
    seconds: float


@dataclass(frozen=True)
class ProblemView:
    """Says why a reply or a program was rejected."""

    kind: str
    error: str
    detail: str
    output: str


@dataclass(frozen=True)
class SpentView:
    """Says how much the run had spent when a program was scored."""

    proposals: int
    episodes: int
    calls: int
    seconds: float
    dollars: float


@dataclass(frozen=True)
class ProgramView:
    """Is one candidate. On a repository, its `code` is a patch."""

    id: str
    number: int
    status: str
    name: str
    description: str
    title: str
    code: str | None
    unpruned: str
    size: int
    score: float | None
    fitness: float
    estimate: float
    metrics: dict[str, float]
    was_best: bool
    error: str | None
    repairs: int
    retries: int
    is_in_repair: bool
    may_read: bool
    unusable_reply: str
    request: bool  # Whether the user asked for it.
    unread: bool  # Whether a reply for it is waiting to be read.
    order: OrderView
    result: ResultView | None
    confirmation: ScoresView | None
    problem: ProblemView | None
    defect: ProblemView | None
    spent: SpentView
    _programs: "Programs" = dataclasses.field(repr=False, compare=False)

    @property
    def children(self) -> list["ProgramView"]:
        """Lists the programs whose first parent this is."""
        return self._programs.children_of(self.id)

    @functools.cached_property
    def repository(self) -> View | None:
        """Returns the files that matter most of a repository, as this program leaves them."""
        return self._programs.repository_of(self.id)


@dataclass(frozen=True)
class RepositoryView:
    """Is `repository`. Only a task that is a repository has it."""

    map: str
    rules: Sequence[Rules] = ()  # What the project has written for its contributors.

    def view(self, candidates: object, shown: ProgramView, *_: object) -> View | None:
        """Returns `shown.repository`, for templates that ask for it in this way."""
        return shown.repository


@dataclass(frozen=True, eq=False)
class Programs(Mapping[str, ProgramView]):
    """Is `candidates`. It makes the views for one prompt, and only those that are asked for."""

    _state: SearchState
    _repository: RepositoryContext | None
    _asking: Candidate | None  # The candidate that the prompt is for.
    _brief: bool
    _is_agent: bool

    def __getitem__(self, id: str) -> ProgramView:
        candidate = self._state.candidates[id]
        return _copy(
            ProgramView,
            candidate,
            request=candidate.request is not None,
            unread=candidate.unread is not None,
            order=_copy(OrderView, candidate.order, line=candidate.order.chain),
            result=_copy_if_any(ResultView, candidate.result),
            confirmation=_copy_if_any(ScoresView, candidate.confirmation),
            problem=_copy_if_any(ProblemView, candidate.problem),
            defect=_copy_if_any(ProblemView, candidate.defect),
            spent=_copy(SpentView, candidate.spent),
            _programs=self,
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._state.candidates)

    def __len__(self) -> int:
        return len(self._state.candidates)

    def children_of(self, id: str) -> list[ProgramView]:
        """Lists the programs whose first parent has this id."""
        return [self[child.id] for child in self._state.candidates[id].children]

    def repository_of(self, id: str) -> View | None:
        """Chooses the files to show. An agent is shown none, since it has them all."""
        if self._repository is None:
            return None
        shown = self._state.candidates[id]
        protected = self._state.protected
        ran = [*(protected.trace.called or protected.trace.loaded)] if protected else []
        view = self._repository.view(self._state.candidates, shown, self._asking, self._brief, ran)
        return view._replace(files=(), originals=(), updates=()) if self._is_agent else view


def run_views(
    task: TaskSpec, settings: Evaluation, sandbox: Report, environment: Environment
) -> dict[str, object]:
    """Returns the views that stay the same throughout a run, by their names in templates."""
    commands = _copy_if_any(CommandsView, task.repository)
    observation = _copy_if_any(SpaceView, environment.observation)
    action = _copy_if_any(SpaceView, environment.action)
    return {
        "task": _copy(TaskView, task, is_foreign=task.kind in _OTHER_TOOLS, repository=commands),
        "settings": _copy(SettingsView, settings),
        "sandbox": _copy(SandboxView, sandbox),
        "environment": _copy(EnvironmentView, environment, observation=observation, action=action),
    }


def _copy(view: type[_View], source: object, **given: object) -> _View:
    """Fills each field that is not `given` from the source's attribute of the same name."""
    for field in dataclasses.fields(view):
        if field.name not in given:
            value = getattr(source, field.name)
            given[field.name] = dict(value) if isinstance(value, dict) else value
    return view(**given)


def _copy_if_any(view: type[_View], source: object) -> _View | None:
    return None if source is None else _copy(view, source)
