"""Says what runs in a SkyDiscover or Harbor task's own image, and reads what it prints."""

import io
import tarfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from rsi_sandbox.backends.base import Job, Mount
from rsi_sandbox.protocol import Resources, Scoring
from rsi_sandbox.worker.common import reports
from rsi_sandbox.worker.common.errors import ProgramFailure

# Our end of stdin closes if the engine dies, and then every process in the container is killed.
_WATCH = "exec 3<&0 </dev/null; { read -r _ <&3; kill -9 -1; } >/dev/null 2>&1 & exec 3<&-\n"
END = "\nrsi-tui exit status "
_SKYDISCOVER = f'/benchmark/evaluate.sh "$@"; echo "{END}$?"'
_HARBOR = f"""bash -c /tests/test.sh >&2; status=$?; cd /logs/verifier
cat reward.json 2>/dev/null || cat reward.txt 2>/dev/null; echo "{END}$status\""""
_KILLED = 137
T = TypeVar("T")


def job_for(
    image: str, scoring: Scoring, resources: Resources, program: str, seed: int, *, is_own: bool
) -> Job:
    """Describes one evaluation. If the image `is_own`, it was built with the scorer's files."""
    assert scoring.image
    solution = scoring.image.solution
    if solution:
        files = moved(scoring.files, "tests/", "/tests/") | {solution: program.encode()}
        files |= dict.fromkeys(("/logs/verifier/", "/logs/agent/", "/logs/artifacts/"), b"")
        script = _HARBOR
        arguments = []
        data = moved(resources.mounted, "tests/", "/tests/")
    else:
        places = (scoring.image.context, "/benchmark/")
        path = f"/tmp/candidate{scoring.suffix}"
        files = ({} if is_own else moved(scoring.files, *places)) | {path: program.encode()}
        data = {} if is_own else moved(resources.mounted, *places)
        script = _SKYDISCOVER
        arguments = [path, "test" if seed in scoring.test_seeds else "train"]
    mounts = [Mount(Path(source), Path(target)) for target, source in data.items()]
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        add_files(tar, files, modified=int(time.time()))
    command = ["sh", "-c", _WATCH + script, "sh", *arguments]
    return Job(image, command, archive.getvalue(), mounts, resources.memory_mb)


def read_result(scoring: Scoring, stdout: str, stderr: str) -> reports.Reported:
    """Reads the output of a job that ran to its end."""
    assert scoring.image
    printed, _, status = stdout.rpartition(END)
    if int(status) == _KILLED:
        raise ProgramFailure("memory", "the scorer was killed, as if out of memory (see --memory)")
    if scoring.image.solution:
        return reports.read_harbor(printed, stderr, scoring.metric)
    return reports.read_skydiscover(int(status), printed, stderr, scoring.metric)


def moved(items: Mapping[str, T], old: str, new: str) -> dict[str, T]:
    """Keeps the items in the folder `old`, and names them as if they were in `new`."""
    return {new + name.removeprefix(old): v for name, v in items.items() if name.startswith(old)}


def add_files(tar: tarfile.TarFile, files: Mapping[str, bytes], modified: int = 0) -> None:
    """Adds files that any user may run. A name that ends in "/" is a folder that any may fill."""
    for name, content in files.items():
        member = tarfile.TarInfo(name.strip("/") or ".")
        member.size = len(content)
        member.mode = 0o755
        member.mtime = modified
        if name.endswith("/"):
            member.type = tarfile.DIRTYPE
            member.mode = 0o777
        tar.addfile(member, io.BytesIO(content))
