"""Checks that this machine has what runs need, by trying it, and says how to fix what fails."""

import asyncio
import os
import platform
import re
import sys
from asyncio.subprocess import DEVNULL, PIPE, create_subprocess_exec
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from rsi_engine.config.spec import Models
from rsi_engine.launching import gpu_check
from rsi_engine.launching.planning import make_plan
from rsi_engine.models.transport.providers import PROVIDERS, ModelEndpoint, routes_for
from rsi_engine.scoring.sandbox import describe_gaps, open_sandbox
from rsi_engine.tasks.registry import task_of
from rsi_engine.util.errors import RunError
from rsi_engine.util.machine import EXTRAS, missing_extra, missing_torch
from rsi_sandbox.backends import toolchain
from rsi_sandbox.backends.base import BackendSettings
from rsi_sandbox.backends.choice import choose_backend
from rsi_sandbox.jobs import ProgramJob
from rsi_sandbox.protocol import Notify, Scoring

if TYPE_CHECKING:
    from rsi_engine.models.transport.client import HttpModel

_PRINT_DEVICE = (
    "from rsi_engine.training.algorithms import devices; "
    "print(devices.describe(devices.choose('auto')))"
)
_SANDBOX_NAMES = {"docker": "Docker", "local": "Local sandbox"}
_SANDBOX_FIXES = {
    "docker": "Use Linux 5.13 or later, with Landlock, and an engine that enforces limits.",
    "local": "Start Docker; or install bubblewrap, on Linux 5.13 or later, and do not run as root.",
}


class Finding(NamedTuple):
    """Holds the result of one check."""

    name: str
    level: Literal["ok", "warning", "error"]
    text: str
    fix: str = ""


async def all_checks(models: Models, image: str | None, notify: Notify) -> AsyncIterator[Finding]:
    """Makes every check of `rsi-tui doctor`, and yields each finding as soon as it is known."""
    yield Finding("Python", "ok", f"{platform.python_version()} on {platform.system()}")
    async for finding in _sandbox("docker", image, notify):
        yield finding
    async for finding in _sandbox("local", None, notify):
        yield finding
    yield await _gpu()
    if toolchain.has_nvidia_gpu():
        yield await _gpu_in_sandbox(image)
    for name in EXTRAS:
        yield _extra(name)
    if models.names:
        async for finding in _endpoints(models):
            yield finding
    else:
        yield Finding("Model", "ok", f"{_keys()}. Add --model to check an endpoint.")


async def quick_checks() -> AsyncIterator[Finding]:
    """Makes the quick checks that the new-run form shows. It starts no container."""
    yield Finding("Keys", "ok", _keys())
    yield await asyncio.to_thread(_docker)
    yield await _gpu()


def _keys() -> str:
    variables = [provider.key_variable for provider in PROVIDERS.values()]
    found = [variable for variable in variables if os.environ.get(variable)]
    if not found:
        return "no key is set, and none is needed"
    return f"found {', '.join(found)}"


def _extra(name: str) -> Finding:
    fix = missing_extra(name)
    if fix:
        text = f"missing; needed for {EXTRAS[name].purpose}"
        return Finding(f"Extra: {name}", "warning", text, fix)
    return Finding(f"Extra: {name}", "ok", "installed")


def _docker() -> Finding:
    backend = choose_backend(BackendSettings(), Scoring(kind="policy"), lambda _: None)
    if backend.name == "docker":
        return Finding("Docker", "ok", "it answers")
    return Finding("Docker", "warning", "none, so programs run in the local sandbox")


async def _sandbox(backend: str, image: str | None, notify: Notify) -> AsyncIterator[Finding]:
    """Scores a known program in one kind of sandbox, and reports how well that confines it."""
    name = _SANDBOX_NAMES[backend]
    plan = make_plan("CartPole-v1", {"sandbox": backend, "concurrency": 1, "image": image})
    try:
        async with open_sandbox(plan.spec, plan.task, {}, notify) as sandbox:
            program = task_of(plan.task).starting_program(sandbox.environment)
            [outcome] = await sandbox.evaluate(ProgramJob((program,), seeds=(0,)))
            report = sandbox.report
    except RunError as error:
        # Runs do without Docker, unless an image was asked for.
        is_needed = backend == "local" or image is not None
        yield Finding(name, "error" if is_needed else "warning", str(error))
        return
    if outcome.failure:
        yield Finding(name, "error", f"a sound program failed: {outcome.failure.message}")
        return
    yield Finding(name, "ok", "scored a program")
    if backend == "docker":
        yield Finding("Image", "ok", f"Python {report.python}, with {', '.join(report.libraries)}")
    gaps = describe_gaps(report, plan.task)
    if gaps:
        yield Finding(f"Confinement: {backend}", "warning", " ".join(gaps), _SANDBOX_FIXES[backend])
    else:
        yield Finding(f"Confinement: {backend}", "ok", "every protection is in force")


async def _gpu() -> Finding:
    fix = missing_torch()
    if fix:
        return Finding("GPU", "warning", "torch is not installed; only train and lab need it", fix)
    device = await _training_device()
    if not device:
        return Finding("GPU", "warning", "torch fails, so nothing can train", "pip install torch")
    return Finding("GPU", "ok", f"training will use {device}")


async def _gpu_in_sandbox(image: str | None) -> Finding:
    problem = await gpu_check.problem_in_sandbox(image)
    if problem:
        return Finding("GPU: sandbox", "warning", f"commands cannot use it: {problem}")
    return Finding("GPU: sandbox", "ok", "commands can use it")


async def _training_device() -> str:
    """Asks another process, since torch is slow to import. The answer is empty if torch fails."""
    command = (sys.executable, "-P", "-c", _PRINT_DEVICE)
    probe = await create_subprocess_exec(*command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL)
    try:
        printed, _ = await probe.communicate()
    finally:
        if probe.returncode is None:
            probe.kill()
            await probe.wait()
    return printed.decode().strip()


async def _endpoints(models: Models) -> AsyncIterator[Finding]:
    """Checks each model's server by asking for its list of models, which costs nothing."""
    from rsi_engine.models.transport.client import HttpModel

    try:
        routes = routes_for(models)
    except RunError as error:
        yield Finding("Model", "error", str(error))
        return
    for name, route in routes.items():
        model = HttpModel(route, models.model_timeout)
        try:
            yield await _endpoint(name, route, model)
        finally:
            await model.close()


async def _endpoint(name: str, route: ModelEndpoint, model: "HttpModel") -> Finding:
    try:
        listed = await model.listed_names()
    except RunError as error:
        return Finding("Model", "error", str(error))
    url = route.provider.url
    if any(_is_same_model(route, each) for each in listed):
        return Finding("Model", "ok", f"{url} answers, and lists {name}")
    examples = f"It lists {', '.join(listed[:5])}." if listed else ""
    return Finding("Model", "warning", f"{url} answers, but does not list {name}", examples)


def _is_same_model(route: ModelEndpoint, listed: str) -> bool:
    """Compares names exactly, but for the spellings that providers take as the same."""
    name = route.model.removeprefix("models/")
    if route.provider.id == "openrouter":  # These choose how a call is routed.
        name = re.sub(r":(nitro|floor|online|exacto)$", "", name)
    suffix = ":latest"
    if route.provider.api == "anthropic":  # It lists a model with its date.
        suffix += r"|-\d{8}"
    return bool(re.fullmatch(rf"(models/)?{re.escape(name)}({suffix})?", listed))
