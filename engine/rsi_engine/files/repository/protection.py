"""Decides which files of a repository a candidate may change, and says why not for the others."""

import functools
import re
import sys
from pathlib import PurePosixPath

import pathspec

from rsi_engine.config.repository import Repository
from rsi_engine.files.repository.named import globbed_files, named_files, named_folders
from rsi_engine.files.repository.snapshot import MAX_TEXT_BYTES, Snapshot

_SOURCE = re.compile(
    r"\.(py|pyx|pxd|rs|c|h|cc|cpp|cxx|hh|hpp|hxx|inl|cu|cuh|go|java|kt|scala|js|mjs|cjs|jsx|ts|tsx"
    r"|rb|php|swift|cs|fs|zig|jl|lua|[rR]|hs|ml|ex|erl|nim|dart|f90|pl|pm|sql|sh|bash|clj|m|mm)$"
)
_COMPILED = re.compile(r"\.(pyx|rs|c|h|cc|cpp|cxx|hh|hpp|cu|go|java|kt|scala|swift|cs|zig|f90)$")
_ENTRY_POINT = re.compile(r"\b[mM]ain\s*\(|(?mi:^\s*program \w)|\b(BENCHMARK|TEST)\w*\(")
_TEST_FOLDER = re.compile(
    r"(?i)(^|/)_*(tests?|bench(es|marks?)?|fixtures|testdata|\w+[_-]tests?|tests?[_-]\w+)_*/"
)
# Inside the source tree, such a name is as likely to be the library's own subject.
_TEST_FOLDER_OUTSIDE_SOURCE = re.compile(
    r"(?i)(^|/)_*(testing|specs?|perf|examples?|fuzz(ing|er)?|profil(ing|er))_*/"
)
_SOURCE_FOLDERS = {"src", "lib", "source", "include", "internal", "pkg"}
_TEST_FILE = re.compile(
    r"(^|[_.-])([tT]ests?|[bB]ench(marks?|es)?)([\d_.A-Z-])|[_.]spec\.|[a-z](Test|Bench)"
)
_SETTINGS_FILE = re.compile(
    r"(?i)((conftest|sitecustomize|usercustomize|setup|noxfile|hatch_build)\.py|build\.(rs|zig)"
    r"|.*\.(pth|mk|cmake|gradle|kts|lock|pyc)|(gnu)?makefile|cmakelists\.txt|meson\.build|pom\.xml"
    r"|(pyproject|cargo|pytest|rust-toolchain|rsi)\.toml|(pytest|tox)\.ini|setup\.cfg|go\.(mod|sum)"
    r"|package(-lock)?\.json|tsconfig.*|.*\.config\.[cm]?[jt]s|entry_points\.txt|rakefile|gemfile)"
)
_SPHINX_SETTINGS = re.compile(r"(^|/)docs?/(\w+/)?conf\.py$")
_TEST_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "py", "iniconfig", "packaging", "pygments"}
_IMPORT = re.compile(r"(?m)^\s*(?:from|import) +(\w+)")
_ODD_CHARACTERS = re.compile(r'[\0-\x1f\x7f"\\]')
_MAX_FILES_SCANNED = 300
_BENCHMARK = re.compile(r"(?i)bench|(^|/)(perf|profil(ing|er))/")

# Why a file is protected.
NAMED = "a command names it"
SETTINGS = "it sets up the build or the tests"
TEST = "it is a test or a benchmark"
NOT_INCLUDED = "--edit does not include it"
NOT_SOURCE = "it is not source code"
SHADOWS = "it would be imported in place of another module"


class Protection:
    """Applies `--edit`. A glob or a folder never unlocks a test, though an exact name does."""

    def __init__(self, repository: Repository, snapshot: Snapshot) -> None:
        self._repository = repository
        self._snapshot = snapshot
        self._exact = set(repository.edit) & snapshot.sizes.keys()
        globs = [pattern for pattern in repository.edit if pattern not in self._exact]
        self._globs = pathspec.GitIgnoreSpec.from_lines(globs)
        self._only_excludes = all(pattern.startswith("!") for pattern in repository.edit)
        if self._only_excludes:
            self._globs = pathspec.GitIgnoreSpec.from_lines(["*", *globs])
        self.named = {
            name: named_files(text, repository.root, snapshot)
            for name, text in repository.commands.items()
        }
        """Holds the files that each command names."""
        named = {path for paths in self.named.values() for path in paths}
        self._all_named = {path for path in named if not self._is_only_compiled(path)}
        self.hidden = self._only_for_holdout()
        """Holds the files that only `--holdout` names, which no prompt may show."""

    def _is_only_compiled(self, path: str) -> bool:
        """Says whether a named file is a compiler's input, and no program's entry point."""
        if _COMPILED.search(path) is None:
            return False
        return _ENTRY_POINT.search(self._snapshot.read(path) or "") is None

    def _only_for_holdout(self) -> set[str]:
        snapshot = self._snapshot
        others = self._repository.commands
        holdout = others.pop("holdout", None)
        if holdout is None:
            return set()
        folders = named_folders(holdout, snapshot)
        globbed = globbed_files(holdout, snapshot)
        shared = set(self._exact)
        for name, command in others.items():
            folders -= named_folders(command, snapshot)
            globbed -= globbed_files(command, snapshot)
            shared.update(self.named[name])
        inside = (path for path in snapshot.sizes if path.startswith(tuple(folders)))
        return {*self.named["holdout"], *inside, *globbed} - shared

    @functools.cached_property
    def editable(self) -> list[str]:
        """Lists the snapshot's files that the rules allow. Some may turn out not to be text."""
        sizes = self._snapshot.sizes
        return [path for path in sizes if sizes[path] <= MAX_TEXT_BYTES and not self.rule(path)]

    def refusal(self, path: str) -> str | None:
        """Says why a file may not be changed, added or deleted, or returns None if it may."""
        snapshot = self._snapshot
        pure = PurePosixPath(path)
        if pure.is_absolute() or ".." in pure.parts or str(pure) != path or not pure.parts:
            return "it is not a path inside the repository"
        above = [path, *map(str, pure.parents)]
        if not snapshot.links.isdisjoint(above):
            return "it is a link, or is reached through one"
        if path in snapshot.folders or not snapshot.sizes.keys().isdisjoint(above[1:]):
            return "a file and a folder cannot have the same name"
        if not set(self._repository.ignored).isdisjoint(above):
            return "git ignores it, or it is too large"
        rule = self.rule(path)
        if rule:
            return rule
        if path in snapshot.sizes:
            return "it is not UTF-8 text of at most 1 MB" if snapshot.read(path) is None else None
        if any(len(part.encode()) > 255 for part in pure.parts):
            return "its name is too long"
        return SHADOWS if self.shadows(path) else None

    def rule(self, path: str) -> str | None:
        """Says why a path is protected for its name or its use, whatever the file holds."""
        name = path.rpartition("/")[2]
        if _ODD_CHARACTERS.search(path):
            return "its name has a quote, a backslash or a control character"
        if path in self._exact:
            return None
        if path in self._repository.protected:
            return self._repository.protected[path]
        if path in self._all_named or path in self.hidden:
            return NAMED
        is_hidden = path.startswith(".") or "/." in path
        if _SETTINGS_FILE.fullmatch(name) or _SPHINX_SETTINGS.search(path) or is_hidden:
            return SETTINGS
        if self._is_named_like_test(path) and path not in self._repository.unlocked:
            return TEST
        return self._rule_of_edit(path)

    def is_locked_for_name(self, path: str) -> bool:
        """Says whether nothing but a name like a test's keeps a file from being edited."""
        return self.rule(path) == TEST and self._rule_of_edit(path) is None

    def _is_named_like_test(self, path: str) -> bool:
        if _TEST_FOLDER.search(path) or _TEST_FILE.search(path.rpartition("/")[2]):
            return True
        found = _TEST_FOLDER_OUTSIDE_SOURCE.search(path)
        if found is None:
            return False
        above = path[: found.start()]
        is_in_package = f"{above}/__init__.py" in self._snapshot.sizes
        return not is_in_package and _SOURCE_FOLDERS.isdisjoint(above.split("/"))

    def _rule_of_edit(self, path: str) -> str | None:
        if not self._globs.match_file(path):
            return NOT_INCLUDED
        return None if is_source(path) or not self._only_excludes else NOT_SOURCE

    def shadows(self, new_file: str) -> bool:
        """Says whether a new Python file has the name of a module that is not the repository's."""
        path = PurePosixPath(new_file)
        if path.suffix != ".py" or new_file in self._snapshot.sizes:
            return False
        folder = path.parent
        name = path.stem
        if name in ("__init__", "__main__"):
            name = folder.name
            folder = folder.parent
        if str(folder) != "." and f"{folder}/__init__.py" in self._snapshot.sizes:
            return (str(folder / f"{name}.py")) in self._snapshot.sizes
        return name in self._outside_modules and str(folder / name) not in self._snapshot.folders

    @functools.cached_property
    def _outside_modules(self) -> set[str]:
        python = (path for path in self._snapshot.sizes if path.endswith(".py"))
        protected = [*self._all_named, *filter(self.rule, python)][:_MAX_FILES_SCANNED]
        texts = [self._snapshot.read(path) or "" for path in protected]
        words = re.findall(r"\w+", " ".join(self._repository.commands.values()))
        imported = (name for text in texts for name in _IMPORT.findall(text))
        return {*sys.stdlib_module_names, *_TEST_RUNNER_MODULES, *words, *imported}


def is_benchmark(path: str) -> bool:
    """Says whether a protected file's name is that of a benchmark, and not of a test."""
    return _BENCHMARK.search(path) is not None


def is_source(path: str) -> bool:
    """Says whether a file's suffix is that of a programming language."""
    return _SOURCE.search(path) is not None
