"""Does the engine's work for a training run or a lab, which a child process carries out.

The child prints events, and the engine logs them. The engine sends it `p` to pause, `g` to go on,
and `s` to save a checkpoint and stop.
"""

import asyncio
import contextlib
import os
import sys

import msgspec

from rsi_engine.config.study import StudyJob
from rsi_engine.core import events
from rsi_engine.core.state import RunState
from rsi_engine.core.study_state import StudyState
from rsi_engine.evolution.command_handler import CommandHandler
from rsi_engine.storage.writer import EventWriter
from rsi_engine.util.errors import RunError
from rsi_engine.util.files import write_file

_LINE_LIMIT = 1 << 31
_POLL_SECONDS = 0.1
_decode = msgspec.json.Decoder(list[events.Event]).decode


class StudyRun:
    """Runs `train` or `lab` in a child process. `process.py` uses this or a `SearchRun`."""

    def tell(self, event: events.Event, state: RunState) -> None:
        """Does nothing: a study resumes from its checkpoint, not from its events."""

    async def work(self, writer: EventWriter[StudyState], handler: CommandHandler) -> str:
        """Runs the study to its end. If cancelled, it waits for one last checkpoint."""
        state, study, settings = writer.state, writer.state.study, writer.state.spec.evaluation
        env_args = state.task.env_args | settings.env_args
        evaluation = msgspec.structs.replace(settings, env_args=env_args)
        job = StudyJob(study, state.task.env_id, evaluation, state.checkpoint)
        package = {"train": "rsi_engine.rl", "lab": "rsi_engine.labs"}[study.kind]
        environment = {k: v for k, v in os.environ.items() if not k.endswith("_API_KEY")}
        # A new interpreter, and never a fork: CUDA does not survive one.
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", package, msgspec.json.encode(job)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            cwd=writer.folder.path,
            env=environment,
            limit=_LINE_LIMIT,
        )
        assert child.stdin and child.stdout
        listening, is_paused = asyncio.create_task(_log_events(writer, child.stdout)), False
        try:
            while not (await asyncio.wait([listening], timeout=_POLL_SECONDS))[0]:
                if is_paused != state.clock.paused:
                    child.stdin.write(b"p" if (is_paused := state.clock.paused) else b"g")
        except asyncio.CancelledError:
            child.stdin.write(b"s")
            await listening
            raise
        finally:
            listening.cancel()
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        if (ending := listening.result()) is None:
            raise RunError(f"The training process died. See {writer.folder.engine_log}.")
        if ending.status == "failed":
            raise ending.as_error()
        if writer.folder.results.exists():
            from rsi_engine.analysis import figures  # matplotlib takes a second to load.

            for name, figure in figures.of_study(state).items():
                write_file(writer.folder.results / f"{name}.png", figures.png(figure))
        return "trained" if study.kind == "train" else "measured"


async def _log_events(
    writer: EventWriter[StudyState], lines: asyncio.StreamReader
) -> events.Stopped | None:
    """Logs the child's events until it reports its ending. Returns None if it dies first."""
    while (line := await lines.readline()).endswith(b"\n"):
        # A resumed child may report its trained programs again. Those already logged are skipped.
        known = set(writer.state.candidates)
        for event in _decode(line):
            if isinstance(event, events.Stopped):
                return event
            if getattr(event, "candidate", None) not in known:
                writer.log(event)
            if isinstance(event, events.Checkpointed):  # Once it is logged, older files can go.
                await writer.commit()
                for path in writer.folder.checkpoints.glob("*"):
                    if int(path.name.partition(".")[0]) < int(event.file.partition(".")[0]):
                        path.unlink()
    return None
