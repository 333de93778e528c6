"""Scores each program in a new container of the task's own image, which needs only `sh`."""

import asyncio
import re
import time

import msgspec

from rsi_sandbox.backends.base import Backend, Connection
from rsi_sandbox.external import containers
from rsi_sandbox.external.image import FoundImage
from rsi_sandbox.jobs import Job, ProgramJob
from rsi_sandbox.outcomes import Outcome
from rsi_sandbox.pool import Worker, WorkerLost
from rsi_sandbox.protocol import GAPS, Report, Resources, Scoring
from rsi_sandbox.worker.common.errors import ProgramFailure
from rsi_sandbox.worker.common.observations import Watched, failure_of, observations_of

_MAX_OUTPUT_BYTES = 16 << 20
_ENDED = re.compile(re.escape(containers.END.strip()).encode() + rb" \d+\n")


class TaskImageWorker(Worker):
    """Runs the task's own script in one container after another."""

    def __init__(
        self, backend: Backend, scoring: Scoring, resources: Resources, image: FoundImage
    ) -> None:
        self._backend = backend
        self._scoring = scoring
        self._resources = resources
        self._image = image
        self._is_alive = False
        self._printed = ""  # The end of the latest container's stderr.

    @property
    def is_alive(self) -> bool:
        return self._is_alive

    async def start(self) -> Report:
        self._is_alive = True
        gaps = {name: GAPS[name] for name in ("secrets", "score", "disk")}
        return Report(self._backend.name, "", (), gaps, uses_own_image=True)

    async def run(self, job: Job, slot: int) -> list[Outcome]:
        assert isinstance(job, ProgramJob)
        return [await self._score(program, job.seeds) for program in job.programs]

    async def blames_job(self, job: Job) -> bool:
        """Never blames a program, since the script runs to its end whatever a program does."""
        return False

    async def close(self) -> None:
        self._is_alive = False

    async def _score(self, program: str, seeds: tuple[int, ...]) -> Outcome:
        # Here, since it loads NumPy, which `--help` must not wait for.
        from rsi_sandbox.worker.evaluators.base import ProgramResult, parse_seed_result

        began = time.perf_counter()
        result = ProgramResult()
        by_seed = []
        watched = []
        try:
            for seed in seeds:
                result.count_call()
                stdout = await self._run_container(program, seed)
                score, metrics, notes = containers.read_result(self._scoring, stdout, self._printed)
                by_seed.append(parse_seed_result(metrics | {"score": score, "feedback": notes}))
                watched.append(Watched(self._printed.encode(), None))
            result.collect(by_seed)
            observations = observations_of(seeds, result.scores, result.metrics, watched)
        except ProgramFailure as failure:
            observations = failure_of(failure, seed)
        fields = {
            "observations": observations,
            "feedback": result.feedback,
            "output": self._printed,
            "episodes": result.episodes,
            "steps": result.steps,
            "seconds": time.perf_counter() - began,
        }
        return msgspec.convert(fields, Outcome)

    async def _run_container(self, program: str, seed: int) -> str:
        """Returns what the task's script printed on stdout."""
        name, is_own = self._image
        job = containers.job_for(name, self._scoring, self._resources, program, seed, is_own=is_own)
        connection = await self._backend.connect_job(job)
        try:
            async with asyncio.timeout(self._scoring.timeout):
                stdout = await _read_to_end(connection)
        except TimeoutError:
            message = f"the scorer took over {self._scoring.timeout:g} s"
            raise ProgramFailure("timeout", message) from None
        finally:
            self._printed = connection.stderr_tail()
            await connection.close()
        if stdout is None:
            self._is_alive = False
            raise WorkerLost(f"The task's container keeps ending: {connection.last_stderr_line()}")
        return stdout


async def _read_to_end(connection: Connection) -> str | None:
    """Reads a job's output. Returns None if the container ended before the script did."""
    output = bytearray()
    has_ended = False
    while line := await connection.readline():
        output += line
        has_ended = bool(_ENDED.fullmatch(line))
        if len(output) > _MAX_OUTPUT_BYTES:
            raise ProgramFailure("invalid", f"it printed over {_MAX_OUTPUT_BYTES >> 20} MB")
    return output.decode(errors="replace") if has_ended else None
