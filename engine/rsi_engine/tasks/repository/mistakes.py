"""Spots mistakes in how a repository's commands are set up, and says how to mend them."""

import re
from collections.abc import Sequence
from typing import Literal

from rsi_engine.config.repository import Repository
from rsi_engine.files.repository.protection import is_source
from rsi_engine.tasks.base import Probe
from rsi_sandbox.jobs import ChangedFile, ChangedFiles, ChangeJob

_NOT_CODE = b"#error ) rsi-tui checks here that this file is used (\n) ] }\n"
_WHY = "It may use an installed copy (use `pip install -e .`) or an old build (build with --setup)."
_IDLE_CHECK = "--check passes even when every editable source file is broken, so it guards nothing."
_COMPILED_LANGUAGES = {
    "C or C++": (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".cu", ".cuh"),
    "Cython": (".pyx", ".pxd"),
    "Rust": (".rs",),
    "Go": (".go",),
    "Java or Kotlin": (".java", ".kt", ".scala"),
    "Fortran": (".f90",),
    "TypeScript": (".ts", ".tsx"),
}
_HINTS = {
    r"command not found|: not found|exited with status 127": (
        "Commands see the programs on your PATH, and the repository. Build with --setup."
    ),
    r"resolve host|name resolution|getaddrinfo|network is unreachable|offline|NameResolution": (
        "Commands have no network. Download what they need first, by running them once yourself."
    ),
    r"No module named": (
        "Activate the project's environment first, or name its Python's path. If the module is in "
        "a folder outside the repository, which commands do not see, add a link to it."
    ),
    r"Read-only file system|Permission denied": (
        "Commands can write to the repository and /tmp, but not to a toolchain or an environment."
    ),
    r"setuptools.scm was unable|unable to detect version": (
        "Commands do not see the .git folder. Begin them with SETUPTOOLS_SCM_PRETEND_VERSION=1.0."
    ),
    r"not a git repository|git diff --no-index|InvalidGitRepository": (
        "Commands do not see the .git folder."
    ),
    r"running after it had ended": "Have the command stop it, or wait for it.",
    r"exited with status 141": "A pipe fails if any part of it does, so use tail in place of head.",
}


def hint_for(failure: str) -> str:
    """Returns advice for a command's failure, if it is of a well-known kind."""
    return next((hint for sign, hint in _HINTS.items() if re.search(sign, failure, re.I)), "")


def probes_of(repository: Repository, editable: Sequence[str], seed: int) -> list[Probe]:
    """Breaks the editable source files, to see that the command and the check really use them."""
    sources = [path for path in editable if is_source(path)]
    if not sources:
        return []  # Nonsense in a data file may well go unnoticed.

    def broken(paths: Sequence[str], only: Literal["check", "command"]) -> ChangeJob:
        files: ChangedFiles = dict.fromkeys(paths, ChangedFile(_NOT_CODE))
        return ChangeJob(files=files, seeds=(seed,), clean=True, only=only)

    words = f"The command succeeds even when every editable source file is broken. {_WHY}"
    probes = [Probe(broken(sources, "command"), words, is_fatal=len(sources) == len(editable))]
    if repository.check:
        probes.append(Probe(broken(sources, "check"), _IDLE_CHECK))
    # Of a package under src/, Python imports whichever copy is installed.
    package = [path for path in sources if re.match(r"src/\w+/.*\.py$", path)]
    if 0 < len(package) < len(sources):
        words = f"The command succeeds even when all of src/ is broken. {_WHY}"
        probes.append(Probe(broken(package, "command"), words))
    for language, suffixes in _COMPILED_LANGUAGES.items():
        own = [path for path in sources if path.endswith(suffixes)]
        if 0 < len(own) < len(sources):
            words = (
                f"Edits to {language} cannot move the score: the command succeeds even when every "
                f"such file, as {own[0]}, is broken. If it uses an old build, build with --setup."
            )
            probes.append(Probe(broken(own, "command"), words))
    return probes
