"""Defines the kind of task that is a Harbor folder whose solution is one file.

It needs Docker. `--image`, or else the task's `docker_image`, saves the build. The program is saved
where `solution/solve.sh` writes its answer, or else at the path that the instruction names, or else
as `/app/solution.py`. The start is `initial_program.*`, or the file of that name in `environment/`,
or else empty. The reference solution is neither stored nor shown to a model.

The score is the number in `reward.txt`, or the `reward`, `score` or only number in `reward.json`.
`verifier.timeout_sec` and `environment.memory_mb` are used. Tests have no network, so any tools
that they install must move into the Dockerfile. Several containers or files are not supported.
"""

import posixpath
import re
import tomllib
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from rsi_engine.config.options import check_file
from rsi_engine.config.spec import Evaluation
from rsi_engine.config.task import TaskSpec
from rsi_engine.tasks.base import FOLDER_DEFAULTS, LoadedTask
from rsi_engine.tasks.external.base import ExternalTask, starting_from
from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import decode, read_table, read_text
from rsi_sandbox.protocol import Scoring, TaskImage

_SOURCE = r"[\w./-]+\.(?:py|sh|js|ts|cpp|cc|c|rs|go|java|rb|jl|[rR])\b(?![\w./-]*\w)"
_WRITTEN = re.compile(
    rf"""(?m)^(?:cd +["']?(/[\w./-]*)|[^#\n]*?(?:>|\btee |\bcp +\S+ ) *["']?({_SOURCE}))"""
)
_NAMED = re.compile(rf"(?<![\w.:/~-])(?=/)({_SOURCE})")
_DOWNLOADS = re.compile(r"(?m)^[^#\n]*\b(curl|wget|uvx|(apt|apt-get|pip3?|npm) install|uv add)\b")
_HERE_DOCUMENT = re.compile(r"(?ms)(<<-? *['\"]?(\w+).*?$).*?^\s*\2$")
_USUAL_PATH = "/app/solution.py"


class HarborTask(ExternalTask):
    """Scores a file by writing it into the task's image, and running `tests/test.sh` there."""

    scoring_kind = "harbor"
    tool = "Harbor"
    script = "tests/test.sh"

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        """Looks for `instruction.md` and `tests/`, in a folder with no `evaluate.py`."""
        return (
            (folder / "instruction.md").is_file()
            and not (folder / "evaluate.py").exists()
            and (folder / "tests").is_dir()
        )

    @classmethod
    def load(cls, source: str, config: Path | None) -> LoadedTask:
        """Loads the folder, and leaves its reference solution out of the run."""
        folder = Path(source)
        if config:
            raise UsageError(f"A Harbor task has its settings in task.toml, and not in {config}.")
        files = cls.read_folder(folder, cls.script)
        instruction = read_text(folder / "instruction.md")
        path = _solution_path(folder, instruction)
        task = cls.read_spec(folder, "initial_program")
        if task.program is None:
            task = _starting_from_stub(task, folder, PurePosixPath(path).name)
        cautions = task.cautions
        download = _DOWNLOADS.search(read_text(folder / cls.script))
        if download:
            cautions += (
                f"tests/test.sh runs {download[1]}, but tests have no network, so they may score "
                "every program 0. Install what they need in environment/Dockerfile.",
            )
        task = msgspec.structs.replace(
            task,
            description=f"{instruction.strip()}\n\nYour program is saved as {path}.",
            suffix=PurePosixPath(path).suffix,
            solution_path=path,
            cautions=cautions,
            notes=(f"Each program is saved as {path}, and nothing else in the image changes.",),
        )
        copied = {
            name: data for name, data in files.copied.items() if not name.startswith("solution/")
        }
        return LoadedTask.of_folder(task, files._replace(copied=copied), _options(folder))

    def scoring(self, settings: Evaluation, files: dict[str, bytes]) -> Scoring:
        """Adds the task's image, without which it cannot be scored."""
        table = tomllib.loads(decode(files.get("task.toml", b"")))
        image = TaskImage(
            context="environment/",
            name=table.get("environment", {}).get("docker_image"),
            solution=self.spec.solution_path,
            is_required=True,
        )
        return msgspec.structs.replace(super().scoring(settings, files), image=image)

    def install_hints(self, error: str) -> list[str]:
        return []  # What this machine has makes no difference to the image.


def _starting_from_stub(task: TaskSpec, folder: Path, name: str) -> TaskSpec:
    """Starts from the stub that many tasks put in their image, or else from an empty file."""
    stubs = list((folder / "environment").rglob(name))
    if len(stubs) == 1:
        return starting_from(task, stubs[0])
    return msgspec.structs.replace(task, program="", prefers_new=True)


def _solution_path(folder: Path, instruction: str) -> str:
    """Finds the file that the reference solution writes, or else one that the instruction names."""
    written = _written_by_solution(folder)
    named = [path for path in _NAMED.findall(instruction) if not path.startswith("/tests/")]
    # A reference solution may also write helpers, which the instruction does not name.
    written_and_named = [path for path in written if path in named]
    best_first = [*written_and_named, *written, *named, _USUAL_PATH]
    return best_first[0]


def _written_by_solution(folder: Path) -> list[str]:
    """Lists the source files that `solve.sh` writes, by their paths in the image."""
    dockerfile = _text_if_any(folder / "environment" / "Dockerfile")
    script = _text_if_any(folder / "solution" / "solve.sh")
    commands = _HERE_DOCUMENT.sub(r"\1", script)
    here = posixpath.join("/", *re.findall(r"(?im)^WORKDIR +(\S+)", dockerfile))
    written = []
    for changed_to, name in _WRITTEN.findall(commands):
        here = changed_to or here
        if name:
            written.append(posixpath.normpath(posixpath.join(here, name)))
    return written


def _text_if_any(path: Path) -> str:
    return read_text(path) if path.is_file() else ""


def _options(folder: Path) -> dict[str, Any]:
    path = folder / "task.toml"
    table = read_table(path) if path.is_file() else {}
    verifier = table.get("verifier", {})
    environment = table.get("environment", {})
    if not isinstance(verifier, dict) or not isinstance(environment, dict):
        raise UsageError(f"In {path}, verifier and environment must be tables.")
    options = {"timeout": verifier.get("timeout_sec", 600)}
    if "memory_mb" in environment:
        options["memory"] = environment["memory_mb"]
    check_file(options, path, Evaluation)
    return FOLDER_DEFAULTS | options
