"""Gives a scorer a new confined process (a guest) for each evaluation, and keeps its output."""

import contextlib
import os
import re
import signal
from collections.abc import Iterator, Sequence

from rsi_sandbox.worker.common.channel import MAX_OUTPUT_BYTES, Channel
from rsi_sandbox.worker.common.errors import ProgramFailure
from rsi_sandbox.worker.common.observations import Watched
from rsi_sandbox.worker.common.settings import WorkerSettings
from rsi_sandbox.worker.isolation import linux, processes
from rsi_sandbox.worker.isolation.forkserver import ForkServer, GuestMain
from rsi_sandbox.worker.isolation.pipes import GuestDied, PipeChannel

_SCIPY_MODULES = ["integrate", "interpolate", "linalg", "ndimage", "optimize"]
_SCIPY_MODULES += ["signal", "sparse", "spatial", "special", "stats"]
# These are slow to import and to fork, so they are preloaded only for programs that name them.
_HEAVY_MODULES = {
    "torch": re.compile(r"\btorch\b"),
    "cvxpy": re.compile(r"\bcvxpy\b"),
    "control": re.compile(r"(import|from) control\b"),
    "sklearn.base": re.compile(r"\bsklearn\b"),
    **{f"scipy.{name}": re.compile(rf"scipy(\.| import .*\b){name}\b") for name in _SCIPY_MODULES},
}
_ANY_HEAVY = re.compile("torch|cvxpy|control|sklearn|scipy")


class GuestPool:
    """Supplies one slot's guests from two fork servers, one of which preloads heavy libraries."""

    def __init__(
        self, settings: WorkerSettings, slot: int, main: GuestMain, progress: "memoryview[float]"
    ) -> None:
        scratch = settings.root / f"slot{slot}"
        self._light = self._heavy = ForkServer(settings, scratch / "light", main)
        # Another tool's scorers share /tmp, which one server would empty under the other's guest.
        if not settings.is_external:
            self._heavy = ForkServer(settings, scratch / "heavy", main)
        self._shares_core = linux.IS_LINUX and not settings.is_external
        self._progress = progress
        self._memory_mb = settings.memory_mb
        self._watched: list[Watched] = []
        self.timeout = self.call_timeout = 60.0

    def take_watched(self) -> list[Watched]:
        """Returns what was seen of each guest since the last call."""
        watched = self._watched
        self._watched = []
        return watched

    @contextlib.contextmanager
    def connect(self, programs: Sequence[str], episodes: int) -> Iterator[Channel]:
        """Open a channel to a new guest, and have the guest killed when the block ends."""
        modules = _heavy_modules(programs[0])
        server = self._heavy if modules else self._light
        pid, (to_guest, from_guest, output) = server.take_guest(modules)
        os.set_blocking(to_guest, False)
        os.set_blocking(output, False)
        self._progress[1] = 0
        timeouts = self.timeout, self.call_timeout
        channel = PipeChannel(to_guest, from_guest, self._progress, episodes, *timeouts)
        peak_memory_mb = None
        try:
            try:
                with _on_one_core(pid) if self._shares_core else contextlib.nullcontext():
                    yield channel
                peak_memory_mb = processes.peak_memory_mb(pid)
            finally:
                server.replace_guest()
        except GuestDied:
            message = self._describe_exit(server.read_exit_status())
            raise ProgramFailure("crash", message, episode=channel.episode()) from None
        finally:
            printed = b""
            with contextlib.suppress(BlockingIOError):
                printed = os.read(output, MAX_OUTPUT_BYTES)
            self._watched.append(Watched(printed, peak_memory_mb))
            for fd in (to_guest, from_guest, output):
                os.close(fd)

    def _describe_exit(self, status: int) -> str:
        if status >= 0:
            return f"the program ended its own process (exit code {status})"
        if status == -signal.SIGKILL:
            return f"the program used over {self._memory_mb} MB, or closed its own process's pipes"
        return f"the program crashed: {signal.strsignal(-status)} (signal {-status})"


def _heavy_modules(program: str) -> set[str]:
    if not _ANY_HEAVY.search(program):
        return set()
    return {module for module, pattern in _HEAVY_MODULES.items() if pattern.search(program)}


@contextlib.contextmanager
def _on_one_core(guest: int) -> Iterator[None]:
    """Pin scorer and guest to one core: they take turns, and waking a second core is slow."""
    allowed = os.sched_getaffinity(0)
    with contextlib.suppress(OSError):
        core = {linux.libc.sched_getcpu()}
        os.sched_setaffinity(0, core)
        os.sched_setaffinity(guest, core)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
