"""Has a model or an agent draft a benchmark, and tries the draft in the sandbox.

A draft goes back unless its output follows `RSI_SEED`, it is neither too short nor too long, and it
spends its time in the code that the goal is about. Each reply is kept in the user's state folder.
"""

import dataclasses
import re
import secrets
import stat
from pathlib import Path
from typing import NamedTuple

import platformdirs

from rsi_engine.config.spec import Models
from rsi_engine.files import patches
from rsi_engine.files.repository.snapshot import File, archive_of
from rsi_engine.launching.initialising import goals
from rsi_engine.launching.initialising.projects.base import Recipe
from rsi_engine.launching.initialising.trials import Measured, open_trials
from rsi_engine.launching.planning import Plan
from rsi_engine.models.messages import AgentJob, Reply
from rsi_engine.models.single_call import ask_once
from rsi_engine.proposing.operators.checkouts import Checkout
from rsi_engine.proposing.prompts.loading import new_environment
from rsi_engine.proposing.replies.edits import InvalidReply
from rsi_engine.proposing.replies.parts import Block, Splitter
from rsi_engine.proposing.replies.thinking import without_thinking
from rsi_engine.tasks.repository.profiles import profile_text
from rsi_engine.tasks.repository.shown_files import ShownFile, shown_file
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util import keys
from rsi_engine.util.amounts import amount
from rsi_engine.util.errors import RunError
from rsi_engine.util.files import write_file
from rsi_sandbox.protocol import SNAPSHOT, Notify

RULES = (
    "It does a fixed amount of work, for about a second, through the project's public functions.",
    "Nearly all of that time goes to the project's code, and little to making inputs.",
    "Its inputs are realistic and varied, in size and in kind, and none is used twice.",
    "It draws them from a generator that it seeds with the whole number in the variable RSI_SEED "
    "(0 if unset).",
    "It prints a digest of all the results and nothing else, so one seed always prints the same.",
)
_SYSTEM = "You are a careful performance engineer."
_MAX_TRIES = 3
_LEAST_SECONDS = 0.1
_MOST_SECONDS = 20
_LEAST_SHARE_IN_SOURCE = 0.5
_FILES_CHARS = 50_000
_FILE_CHARS = 12_000
_MAX_FILES_RANKED = 2000


class Draft(NamedTuple):
    """Holds a benchmark that has passed its trial, and where a copy of it is kept."""

    text: str
    kept_at: Path
    measured: Measured


class Unfit(Exception):
    """A benchmark cannot be used. The message says why, and `detail` has any output."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


async def draft(plan: Plan, recipe: Recipe, models: Models, notify: Notify) -> Draft:
    """Asks up to three times. Every reply is saved, since it may have been paid for."""
    task = RepositoryTask(plan.task, plan.files.__getitem__)
    name = f"draft-{secrets.token_hex(3)}"
    folder = platformdirs.user_state_path("rsi-tui") / "drafts" / name
    is_agent = not models.names
    variables: dict[str, object] = {"goal": plan.task.description, "recipe": recipe, "rules": RULES}
    variables |= {"map": task.context.map, "files": [] if is_agent else _files_to_show(task)}
    template = new_environment(Path(__file__).parent).get_template("draft.md")
    last_try = {"problem": "", "detail": "", "last": ""}
    for number in range(1, _MAX_TRIES + 1):
        notify(f"Asking {models.proposers[0]} for a benchmark (try {number} of {_MAX_TRIES})")
        prompt = keys.masked(template.render(variables | last_try, is_agent=is_agent))
        job = AgentJob(str(number), Checkout(task.file_set("")))
        reply = await ask_once(models, name, _SYSTEM, prompt, job)
        whole = f"{reply.text}\n{reply.diff or ''}"
        write_file(folder / f"reply-{number}.md", keys.masked(whole).encode())
        text = ""
        try:
            text = keys.masked(_file_in(reply, task, recipe.path))
            measured = await try_benchmark(
                _with_file(plan, task, recipe.path, text), recipe, notify
            )
        except Unfit as unfit:
            notify(f"  It cannot be used: {unfit}")
            last_try = {"problem": str(unfit), "detail": unfit.detail, "last": text}
            continue
        kept_at = folder / Path(recipe.path).name
        write_file(kept_at, text.encode())
        return Draft(text, kept_at, measured)
    raise RunError(f"No draft could be used: {last_try['problem']} The replies are in {folder}.")


async def try_benchmark(plan: Plan, recipe: Recipe, notify: Notify) -> Measured:
    """Holds the plan's benchmark to `RULES`, as far as running it can. Raises `Unfit`."""
    async with open_trials(plan, notify, recipe.setup, recipe.command) as trials:
        outcome = await trials.own_command(0, 0, 1)
        if outcome.failure:
            raise Unfit(f"{outcome.failure.message.rstrip('.')}.", outcome.failure.detail)
        first, again, other = (each.outputs["printed"].digest for each in outcome.observations)
        if first != again:
            raise Unfit("it prints something else each time, on one and the same seed.")
        if first == other:
            raise Unfit("it prints the same whatever RSI_SEED is.")
        seconds = outcome.mean
        if not _LEAST_SECONDS <= seconds <= _MOST_SECONDS:
            raise Unfit(f"it takes {amount(seconds, 's', 2)}, and should take about a second.")
        measured = await trials.measured(recipe.path, recipe.command, outcome)
    profile = profile_text(measured.hot_spots, trials.task.file_set(""))
    if measured.share_in_source < _LEAST_SHARE_IN_SOURCE:
        share = f"{measured.share_in_source:.0%}"
        raise Unfit(f"only {share} of its time goes to the project's own code.", profile)
    missed = _missed_by(measured, trials.task)
    if missed:
        raise Unfit(f"it spends next to no time in {missed}, which the goal names.", profile)
    return measured


def _missed_by(measured: Measured, task: RepositoryTask) -> str | None:
    """Returns a function or a file that the goal names exactly, if the profile has none such."""
    words = re.findall(r"`[^`]+`|\w+\(\)|[\w./]*[_./]\w[\w./]*", task.spec.description)
    names = {word.strip("`()") for word in words}
    names |= {re.split(r"\.|::", name)[-1] for name in names}
    editable = task.protection.editable[:_MAX_FILES_RANKED]
    defined = {name for path in editable for name in patches.defined_names(_text(task, path))}
    named = names & {*defined, *editable}
    spots = measured.hot_spots
    seen = {name for spot in spots for name in (spot.path, *spot.function.split("."))}
    return min(named) if named and named.isdisjoint(seen) else None


def _file_in(reply: Reply, task: RepositoryTask, path: str) -> str:
    if reply.diff:
        written = patches.changed_files(task.snapshot.read, reply.diff).get(path)
        if written:
            return written
    try:
        parts = Splitter(without_thinking(reply.text), lambda: (path.rpartition(".")[2], ""))
        blocks = [part.text for part in parts if isinstance(part, Block) and part.is_closed]
    except InvalidReply as error:
        raise Unfit(f"{error.message}.") from None
    if not blocks:
        raise Unfit(f"{reply.failure or f'the reply holds no whole {path}'}.")
    return max(blocks, key=len).rstrip() + "\n"


def _with_file(plan: Plan, task: RepositoryTask, path: str, text: str) -> Plan:
    tree = task.snapshot.tree() | {path: File(stat.S_IFREG | 0o644, text.encode())}
    return dataclasses.replace(plan, files={SNAPSHOT: archive_of(tree)})


def _files_to_show(task: RepositoryTask) -> list[ShownFile]:
    """Takes the README, and then the source files that have most of the goal's words."""
    goal = task.spec.description

    def relevance(path: str) -> tuple[int, int]:
        names = " ".join([path, *patches.defined_names(_text(task, path))])
        return goals.matches(goal, names), -path.count("/")

    readmes = [path for path in task.snapshot.sizes if path.lower().startswith("readme")]
    sources = sorted(task.protection.editable[:_MAX_FILES_RANKED], key=relevance, reverse=True)
    shown = []
    room = _FILES_CHARS
    for path in (*readmes[:1], *sources):
        if room < _FILE_CHARS:
            break
        if _text(task, path):
            shown.append(shown_file(path, _text(task, path), [], _FILE_CHARS))
            room -= len(shown[-1].text)
    return shown


def _text(task: RepositoryTask, path: str) -> str:
    return task.snapshot.read(path) or ""
