"""Chooses what a model is shown of a repository: a map, and the files that matter most.

Both have a fixed largest size, so a prompt does not grow with the repository.
"""

import collections
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from rsi_engine.config.task import TaskSpec
from rsi_engine.files import patches
from rsi_engine.files.file_set import FileSet
from rsi_engine.files.repository.folder_map import FolderMap
from rsi_engine.files.repository.patched import PatchedSnapshot
from rsi_engine.files.repository.protection import Protection
from rsi_engine.files.repository.snapshot import Snapshot
from rsi_engine.runs import events
from rsi_engine.runs.hot_spots import HotSpot
from rsi_engine.runs.state.candidates import START, Candidate, CandidateIndex
from rsi_engine.tasks.repository.conventions import Rules, contributor_rules
from rsi_engine.tasks.repository.shown_files import ShownFile, shown_file, updates

_FILES_CHARS = 60_000
_BRIEF_FILES_CHARS = 12_000
_PROTECTED_FILE_CHARS = 6_000
_MIN_EXCERPT_CHARS = 1500
_FEWEST_CACHED_CHARS = 8000
_MAX_FILES_SHOWN = 30
_MAX_NAMESAKES = 3
_MAX_ANSWERS = 3
_LINES_BEFORE = 10
_LINES_AFTER = 70
_LINES_REQUESTED = 200  # If a request gives only the first line.
_MAX_ANCESTORS = 50
_LINES_BEFORE_A_FUNCTION = 3
_MAX_HOT_LINES = 250  # Of a longer function, the busiest places are shown.
_SHARE_KEPT_FOR_LATER = 0.6
_LINE_RANGE = re.compile(r":(?P<first>\d{1,7})(?:-(?P<last>\d{1,7}))?$")
_PLACE = re.compile(r"""([\w./-]+\.\w+)(?:", line |:)(\d{1,7})""")
_BENCHMARK = re.compile(r"(?i)bench")


class View(NamedTuple):
    """Holds what one prompt shows of the repository."""

    files: Sequence[ShownFile]
    profile: str
    answers: Sequence[str]  # The replies to requests for paths that are folders, or are not there.
    originals: Sequence[ShownFile] = ()
    """The start's files, which are the same in every prompt and so can be cached.

    They are shown, with `updates` after them, in place of `files`. A small repository has none.
    """
    updates: Sequence[ShownFile] = ()  # What the originals lack, or show as it no longer is.


class RepositoryContext:
    """Builds the parts of prompts that describe a repository."""

    def __init__(self, task: TaskSpec, snapshot: Snapshot, protection: Protection) -> None:
        assert task.repository
        self._repository = task.repository
        self._goal = task.description
        self._snapshot = snapshot
        self._protection = protection
        self._editable = dict.fromkeys(protection.editable)
        self._sizes = {p: size for p, size in snapshot.sizes.items() if p not in protection.hidden}
        self._map = FolderMap(self._sizes, self._editable)
        self._originals: Sequence[ShownFile] | None = None
        self._by_stem = collections.defaultdict[str, list[str]](list)
        for path in self._editable:
            pure = PurePosixPath(path)
            is_index = pure.stem in ("__init__", "mod", "index")
            self._by_stem[pure.parent.name if is_index else pure.stem].append(path)

    @functools.cached_property
    def map(self) -> str:
        """Returns the listing of the whole repository."""
        return self._map.listing("")

    @functools.cached_property
    def rules(self) -> list[Rules]:
        """Returns what the project has written for its contributors."""
        found = contributor_rules(self._snapshot)
        return [each for each in found if each.path not in self._protection.hidden]

    def view(
        self,
        candidates: CandidateIndex,
        shown: Candidate,
        asking: Candidate | None,
        brief: bool,
        ran: Sequence[str] = (),
    ) -> View:
        """Shows the files as `shown` leaves them, with those that `asking` has asked to read.

        `ran` lists the files that the start's command was seen to run.
        """
        view, files, wanted_lines = self._view(candidates, shown, asking, brief, ran)
        if brief:
            return view
        if self._originals is None:
            self._originals = self._view(candidates, candidates[START], None, False, ran)[0].files
        if sum(len(each.text) for each in self._originals) < _FEWEST_CACHED_CHARS:
            return view
        requested = [_read_request(each)[0] for each in (asking.requested_files if asking else ())]
        found = updates(self._originals, view.files, files, requested, wanted_lines)
        return view._replace(originals=self._originals, updates=tuple(found))

    def _view(
        self,
        candidates: CandidateIndex,
        shown: Candidate,
        asking: Candidate | None,
        brief: bool,
        ran: Sequence[str],
    ) -> tuple[View, PatchedSnapshot, dict[str, list[range]]]:
        root = self._repository.root
        files = PatchedSnapshot(self._snapshot, self._protection, str(shown.code), root)
        profiled = nearest_profiled(candidates, shown)
        profile = profiled.feedback if profiled else ""
        spots = [each for each in profiled.hot_spots if each.is_editable] if profiled else []
        failure = asking.defect.detail if asking and asking.defect else ""
        clues = f"{failure}\n{self._goal}"
        wanted_lines = collections.defaultdict[str, list[range]](list)
        requested = []
        answers = []
        for path, lines in map(_read_request, reversed(asking.requested_files if asking else ())):
            if path in files.changed or (path in self._sizes and files.read(path) is not None):
                requested.append(path)
                if lines is not None:
                    wanted_lines[path].append(lines)
            else:
                answers.append(self._answer_about(path))
        for path, line in self._places(clues):
            wanted_lines[path].append(_lines_near(line))
        for spot in spots:
            wanted_lines[spot.path] += _lines_of(spot)
        for hunk in patches.hunks_of(files.code):
            wanted_lines[hunk.path].append(_lines_near(hunk.start + 1))
        located = [path for path in wanted_lines if path in self._editable]
        first_choices = [*requested, *self._benchmarks, *located, *files.changed]
        ran = [path for path in ran if path in self._editable]
        paths = self._by_relevance(first_choices, ran, clues, files.read)
        room = _BRIEF_FILES_CHARS if brief else _FILES_CHARS
        fitted = self._fitted(files, paths, requested, wanted_lines, room)
        return View(tuple(fitted), profile, tuple(answers[:_MAX_ANSWERS])), files, wanted_lines

    def _answer_about(self, path: str) -> str:
        """Answers a request for something that is not a text file."""
        folder = path.strip("/.")
        if not folder:
            return self.map
        if folder in self._snapshot.folders:
            return self._map.listing(f"{folder}/")
        return f"There is no text file {path[:200]}."

    def _places(self, clues: str) -> Iterator[tuple[str, int]]:
        """Yields each path and line that a traceback or the goal points to."""
        for path, line in _PLACE.findall(clues):
            yield path.removeprefix(f"{self._repository.root}/"), int(line)

    def _fitted(
        self,
        files: FileSet,
        paths: Iterable[str],
        requested: list[str],
        wanted_lines: dict[str, list[range]],
        room: int,
    ) -> list[ShownFile]:
        """Takes files in turn, whole or in part, until `room` characters are used."""
        shown = []
        needed = {p: _chars_in(files.read(p) or "", lines) for p, lines in wanted_lines.items()}
        for path in paths:
            own_need = needed.pop(path, 0)
            text = files.read(path) or ""
            is_editable = path in self._editable or path in files.changed
            limit = room if is_editable or path in requested else min(room, _PROTECTED_FILE_CHARS)
            if path not in requested:  # A long file must not crowd out the next hot spots.
                kept = min(sum(needed.values()), int(_SHARE_KEPT_FOR_LATER * room))
                limit = min(limit, max(room - kept, own_need))
            if len(text) > limit:
                limit = max(limit * 2 // 3, min(own_need, limit))  # Other files need room too.
            if text and limit >= min(len(text), _MIN_EXCERPT_CHARS):
                lines = wanted_lines.get(path, [])
                shown.append(shown_file(path, text, lines, limit, is_editable=is_editable))
                room -= len(shown[-1].text)
            if len(shown) == _MAX_FILES_SHOWN or room < 2 * _MIN_EXCERPT_CHARS:
                break
        return shown

    @functools.cached_property
    def _benchmarks(self) -> list[str]:
        """Lists the files that the command names, or else a few that it seems to be built from."""
        words = set(re.findall(r"\w+", self._repository.command))
        likely = [path for path in self._sizes if PurePosixPath(path).stem in words]
        likely = likely or [p for p in self._sizes if _BENCHMARK.search(p) and "bench" in words]
        return self._protection.named["command"] or likely[:2]

    def _by_relevance(
        self, first_choices: list[str], ran: Sequence[str], clues: str, read: patches.ReadFile
    ) -> Iterator[str]:
        """Yields the first choices, the files that they mention, and so on. What ran goes first."""
        queue = list(dict.fromkeys([*first_choices, *self._mentioned_in(clues)]))
        chosen = len(queue)
        for path in queue:  # It grows as it is read.
            if len(queue) < 10 * _MAX_FILES_SHOWN:
                queue += [p for p in self._mentioned_in(read(path) or "") if p not in queue]
        others = [*queue[chosen:], *(path for path in ran if path not in queue)]
        queue[chosen:] = sorted(others, key=lambda path: path not in ran)
        yield from queue
        folders = {path.rpartition("/")[0] for path in queue if path in self._editable}
        rest = (path for path in self._editable if path not in queue)
        yield from sorted(rest, key=lambda p: (p.rpartition("/")[0] not in folders, p.count("/")))

    def _mentioned_in(self, text: str) -> list[str]:
        groups = (self._by_stem.get(word, ()) for word in dict.fromkeys(re.findall(r"\w+", text)))
        return [path for group in groups if len(group) <= _MAX_NAMESAKES for path in group]


def _read_request(request: str) -> tuple[str, range | None]:
    """Divides a request such as `a.py:10-50` into its path and its lines, counted from 0."""
    found = _LINE_RANGE.search(request)
    if not found:
        return request, None
    first = int(found["first"])
    last = int(found["last"] or first + _LINES_REQUESTED)
    return request[: found.start()], range(first - 1, last)


def _lines_near(line: int) -> range:
    return range(max(line - _LINES_BEFORE, 0), line + _LINES_AFTER)


def _lines_of(spot: HotSpot) -> list[range]:
    whole = range(max(spot.first_line - 1 - _LINES_BEFORE_A_FUNCTION, 0), spot.last_line)
    if len(whole) <= _MAX_HOT_LINES:
        return [whole]
    return [_lines_near(line) for line in (spot.first_line, *(line for line, _ in spot.lines))]


def _chars_in(text: str, spans: list[range]) -> int:
    """Says how long an excerpt with these lines of a text is, at most."""
    lines = patches.split_lines(text)
    numbers = {number for span in spans for number in range(len(lines))[span.start : span.stop]}
    return sum(len(lines[number]) for number in numbers) + _MIN_EXCERPT_CHARS


def nearest_profiled(candidates: CandidateIndex, shown: Candidate) -> events.Scored | None:
    """Returns the result of a candidate, or of its nearest ancestor, that has a profile."""
    for _ in range(_MAX_ANCESTORS):
        if shown.result and shown.result.feedback:
            return shown.result
        shown = candidates.first_parent(shown)
    return None
