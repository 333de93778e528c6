"""Uses a coding agent's command line in place of a model: what it edits is its reply.

Each job has a folder in the user's cache, well away from their own files and from the task's
scorer. The folder is kept until the reply is saved, so a resume takes up a job that was cut off.
"""

import asyncio
import contextlib
import fcntl
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import platformdirs

from rsi_engine.config.spec import Models
from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.models.agents import agent_process
from rsi_engine.models.agents.agent_output import AgentOutput, read_output
from rsi_engine.models.messages import AgentJob, Reply, Request
from rsi_engine.models.transport.errors import Unavailable
from rsi_engine.util import keys
from rsi_engine.util.errors import RunError, UsageError, explaining_os_errors

_POLL_SECONDS = 0.05
_MAX_OUTPUT_BYTES = 64 << 20  # Claude Code may print every message of its work as one list.
_MAX_FAILURES_IN_A_ROW = 5
_INTERPRETER = re.compile(r"(python[\d.]*|node|bash|sh|ruby|perl)")
_FIRST_TWO_WORDS = re.compile(r"\s*(?P<program>[\w./+-]+)(?: +(?P<script>[\w./+-]+))?(?=\s|$)")
_CANNOT_EXECUTE = ("126", "127")  # A shell exits with one of these if it cannot start a command.


def checked_command(command: str) -> str:
    """Returns an `--agent` command that works from any folder, or raises `UsageError`."""
    if keys.holds_key(command):
        raise UsageError("--agent is stored with the run, so it may hold no key. Export the key.")
    words = _FIRST_TWO_WORDS.match(command)
    if words is None:
        return command
    program = words["program"]
    if "/" in program:
        if not shutil.which(program):
            raise UsageError(f"--agent needs {program}, which is missing or not executable.")
        return _with_absolute_path(command, *words.span("program"))
    script = words["script"]
    if _INTERPRETER.fullmatch(program) and script and Path(script).is_file():
        return _with_absolute_path(command, *words.span("script"))
    return command


def _with_absolute_path(command: str, start: int, end: int) -> str:
    path = Path(command[start:end]).absolute()
    return command[:start] + shlex.quote(str(path)) + command[end:]


class Agent:
    """Runs the user's agent, outside the sandbox, with their own login and network."""

    def __init__(self, settings: Models, run_id: str) -> None:
        self._command = str(settings.agent)
        self._timeout = settings.model_timeout
        self._folder = platformdirs.user_cache_path("rsi-tui") / "agents" / run_id
        self._failures = 0  # It counts those in a row.
        self._last_failure = ""

    async def complete(self, request: Request) -> Reply:
        """Returns the agent's work, or raises `Unavailable` or `RunError`."""
        assert request.job
        if self._failures >= _MAX_FAILURES_IN_A_ROW:
            cause = (
                f"The agent failed {self._failures} times in a row, last as {self._last_failure}"
            )
            raise RunError(f"{cause.rstrip('.')}. Try it by hand.")
        folder = self._folder / request.job.key
        with explaining_os_errors(f"Cannot run the agent in {folder}"):
            if not (_is_running(folder) or (folder / "status").exists()):
                await asyncio.to_thread(self._start, folder, request)
            await _wait_for_end(folder)
            try:
                return await asyncio.to_thread(self._collect, folder, request.job)
            except (Unavailable, RunError):
                await self.forget(request.job)
                raise

    async def forget(self, job: AgentJob) -> None:
        """Deletes a job's folder, once its reply is saved."""
        await asyncio.to_thread(shutil.rmtree, self._folder / job.key, ignore_errors=True)

    async def close(self) -> None:
        """Deletes the run's folder of jobs, unless it holds one that a resume will take up."""
        with contextlib.suppress(OSError):
            self._folder.rmdir()

    def _start(self, folder: Path, request: Request) -> None:
        assert request.job
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "work").mkdir(parents=True)
        folder.chmod(0o700)
        if request.job.checkout:
            request.job.checkout.write(folder / "work")
        (folder / "stdin").write_bytes(f"{request.system}\n\n{request.prompt}\n".encode())
        # Without the ceiling, git would take a home folder under version control for the project.
        environment = os.environ | {"GIT_CEILING_DIRECTORIES": str(folder), "PWD": f"{folder}/work"}
        script = [sys.executable, "-I", "-S", agent_process.__file__]
        with (folder / "lock").open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # The child inherits it, and holds it to its end.
            process = subprocess.Popen(
                [*script, folder, str(self._timeout), self._command],
                stdin=subprocess.DEVNULL,
                env=environment,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        threading.Thread(target=process.wait, daemon=True).start()  # So that it leaves no zombie.

    def _collect(self, folder: Path, job: AgentJob) -> Reply:
        """Reads the reply of a job that has ended."""
        if not (folder / "status").exists():
            raise Unavailable("the process that ran it was killed")
        status = (folder / "status").read_text()
        stdout = _tail(folder / "stdout")
        stderr = _tail(folder / "stderr")
        output = read_output(stdout, stderr, has_failed=status != "0")
        output = output._replace(text=keys.masked(output.text), error=keys.masked(output.error))
        reply = Reply(
            output.text,
            dollars=output.dollars,
            input_tokens=output.input_tokens,
            output_tokens=output.output_tokens,
        )
        if job.checkout:
            try:
                reply.diff = keys.masked(job.checkout.changes(folder / "work"))
            except InvalidProgram as error:
                reply.diff = ""
                reply.failure = error.message
        reply.failure = self._failure_of(reply, output, status)
        self._count_failure(reply, job)
        return reply

    def _failure_of(self, reply: Reply, output: AgentOutput, status: str) -> str | None:
        """Says how a job failed, if it did. Raises an error if the agent could do no work."""
        if status == agent_process.TIMED_OUT:
            return f"the agent took over {self._timeout:g} s (see --model-timeout)"
        last_line = output.error.rpartition("\n")[2]
        cause = last_line[:300].rstrip(".")
        has_worked = reply.diff or output.dollars
        if output.error and not has_worked:
            if output.is_outage:
                raise Unavailable(cause)
            if output.is_refused or status in _CANNOT_EXECUTE:
                raise RunError(f"The agent cannot run: {cause}. Try its command by hand.")
        if status != "0":
            return f"the agent exited with status {status}: {cause}"
        if output.error and not (reply.diff or reply.failure):
            return f"the agent reported an error: {cause}"
        return reply.failure

    def _count_failure(self, reply: Reply, job: AgentJob) -> None:
        changed_nothing = job.checkout and not reply.diff
        if reply.failure or changed_nothing:
            self._failures += 1
            self._last_failure = reply.failure or "it changed nothing"
        else:
            self._failures = 0


async def _wait_for_end(folder: Path) -> None:
    """Waits until a job has ended. Cancelling the wait ends the job."""
    try:
        while _is_running(folder):
            await asyncio.sleep(_POLL_SECONDS)
    except asyncio.CancelledError:
        with contextlib.suppress(OSError, ValueError):
            pid = int((folder / "pid").read_text())
            os.kill(pid, signal.SIGTERM)
        raise


def _is_running(folder: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), (folder / "lock").open("rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _MAX_OUTPUT_BYTES, 0))
        return file.read().decode(errors="replace")
