"""Finds the files that a shell command names, itself or through make, npm or a script."""

import contextlib
import itertools
import json
import posixpath
import re
import shlex

import pathspec

from rsi_engine.files.repository.snapshot import Snapshot

_RUNS_A_SCRIPT = re.compile(
    r"(?m)(?:python[\d.]*|node|bash|sh|ruby|perl|\$[({]\w*(?:PY|NODE)\w*[)}])"
    r"(?: +(?:-[WX] *\S+|-[a-ln-zA-Z]+|--[\w=-]+))* +(-m +\S+|\S+)"
    r"|(?:^|[;&|(])[ \t@+-]*(?:\w+=\S* +|time +|exec +)*([\w.-]*/[\w./-]+)(?![^\s;&|)])(?! *:)"
)
_ROOT_PREFIX = re.compile(r"^\$(\{?PWD\}?|\(pwd\)|\(CURDIR\))/")
_MAX_DEPTH = 3


def named_files(command: str, root: str, snapshot: Snapshot, depth: int = 0) -> list[str]:
    """Returns the files of the snapshot that a command names, in the order of their mention."""
    words = _words(command)
    paths, folder = _possible_paths(words)
    inside = (posixpath.normpath(path).removeprefix(f"{root}/") for path in paths)
    found = [path for path in inside if path in snapshot.sizes]
    if depth < _MAX_DEPTH:
        inner = _commands_behind(words, found, folder, snapshot)
        if inner:
            found += named_files(f"cd {shlex.quote(folder)}; {inner}", root, snapshot, depth + 1)
    return list(dict.fromkeys(found))


def named_folders(command: str, snapshot: Snapshot) -> set[str]:
    """Returns the folders that a command takes as arguments, each with a slash at its end."""
    words = _words(command)
    arguments = (
        word for before, word in itertools.pairwise(words) if before not in ("cd", "-C", "-m")
    )
    paths = (posixpath.normpath(_value(word)) for word in arguments)
    return {f"{path}/" for path in paths if path in snapshot.folders}


def globbed_files(command: str, snapshot: Snapshot) -> set[str]:
    """Returns the files that a command's globs, such as `data/*.csv`, stand for."""
    words = (posixpath.normpath(_value(word)) for word in _words(command))
    globs = [f"/{word}" for word in words if re.search(r"[*?]|\[.+\]", word) and " " not in word]
    with contextlib.suppress(ValueError):  # It was no glob.
        return set(map(str, pathspec.GitIgnoreSpec.from_lines(globs).match_files(snapshot.sizes)))
    return set()


def _possible_paths(words: list[str]) -> tuple[list[str], str]:
    """Returns every path that a command's words could stand for, and the folder it ends up in."""
    paths = []
    folder = ""
    for before, word in itertools.pairwise(["", *words]):
        if before in ("cd", "-C"):
            folder = posixpath.join(folder, word)
        if before == "-m":
            module = word.replace(".", "/")
            for top in (folder, "src"):
                paths.append(posixpath.join(top, f"{module}.py"))
                paths.append(posixpath.join(top, f"{module}/__main__.py"))
        path = _value(word).partition("::")[0]  # pytest takes a test as `FILE::NAME`.
        paths.append(posixpath.join(folder, _ROOT_PREFIX.sub("", path)))
    return paths, folder


def _value(word: str) -> str:
    """Returns what follows the equals sign in `--option=value`, and any other word as it is."""
    return word.rpartition("=")[2]


def _words(command: str) -> list[str]:
    try:
        lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        return list(lexer)
    except ValueError:
        return command.split()


def _commands_behind(words: list[str], named: list[str], folder: str, snapshot: Snapshot) -> str:
    """Returns what else a command runs. Of a makefile or a script, only its scripts count."""
    inner = [word for word in words if " " in word]  # As in `hyperfine 'python work.py'`.
    texts = [snapshot.read(path) for path in named if path.endswith(".sh")]
    if "make" in words:
        texts += [snapshot.read(posixpath.join(folder, name)) for name in ("Makefile", "makefile")]
    if {"npm", "yarn", "pnpm"} & set(words):
        inner += _package_scripts(words, folder, snapshot)
    for text in texts:
        whole_lines = re.sub(r"\\\r?\n", " ", text or "")
        inner += ["".join(groups) for groups in _RUNS_A_SCRIPT.findall(whole_lines)]
    return " ; ".join(inner)


def _package_scripts(words: list[str], folder: str, snapshot: Snapshot) -> list[str]:
    """Returns the commands of those scripts in `package.json` that are among the words."""
    try:
        package = json.loads(snapshot.read(posixpath.join(folder, "package.json")) or "")
        scripts = package["scripts"]
        return [str(scripts[word]) for word in words if word in scripts]
    except (ValueError, LookupError, TypeError):
        return []
