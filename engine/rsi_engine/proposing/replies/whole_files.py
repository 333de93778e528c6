"""Tells a file's new text from the excerpts and examples around it, and checks that it is whole."""

import ast
import contextlib
import itertools
import re
import textwrap

from rsi_engine.files import parsing
from rsi_engine.files.patches import defined_names
from rsi_engine.proposing.replies import languages
from rsi_engine.proposing.replies.edits import InvalidReply, check_no_elision, is_part_of
from rsi_engine.proposing.replies.evolve_blocks import restore_frozen_text
from rsi_engine.proposing.replies.languages import PROSE, PYTHON, SHELL, top_names
from rsi_engine.proposing.replies.parts import Block

_USE_LONGER_FENCE = "put all of it between two lines of more backticks than any line in it has"
_IMPORT = re.compile(r"(?m)^(?:#include|import|from|use|using|package) .*")
_CODE_START = re.compile(
    r"(?m)^(import \w|from \S+ import |class \w+.*:|(async )?def \w+\(|@\w|\w+(, \w+)* = |try:$"
    r"|[A-Z_]+: \S+ = |r?\"{3}|r?'{3}|# *EVOLVE-BLOCK)"
)
_MIN_SIMILARITY = 0.5
_MAX_PROSE_LINES = 40


class Target:
    """Is the file that some blocks are for. `old` is its text now, and `start` the task's own."""

    def __init__(self, language: str, old: str, start: str) -> None:
        self.language = languages.family(language)
        self.old = old
        self._start = start
        self._names = languages.key_names(start or old, self.language)

    def is_foreign(self, block: Block) -> bool:
        """Says whether a block's tag shows it to be a command, output or data."""
        if block.tag in ("", self.language):
            return False
        is_other_language = languages.are_different(block.tag, self.language)
        if block.tag == SHELL:
            return is_other_language or not block.text.startswith("#!")
        if self.resembles(block.text):
            return False
        if block.tag == PROSE:
            return bool(self.old)
        return is_other_language or self.language == PROSE

    def resembles(self, text: str) -> bool:
        """Says whether a text could be a version of the file, or of a part of it."""
        if self._has_evolve_blocks(text):
            return True
        return bool(self._shared_names(text)) if self._names else _are_alike(self.old, text)

    def is_whole(self, text: str) -> bool:
        """Says whether a text surely stands for the whole file, since it defines all that did."""
        return self._has_evolve_blocks(text) or set() != self._names == self._shared_names(text)

    def chosen_text(self, blocks: list[Block], prose: str) -> str:
        """Returns the file's new text from among the blocks, or raises `InvalidReply`."""
        marked = [block for block in blocks if self._has_evolve_blocks(block.text)]
        if self._are_one_for_each_evolve_block(marked):
            return self._completed("".join(block.text for block in marked))
        block = self._best(marked or blocks)
        for each in blocks if self.language == PROSE else [block]:
            self._check_end(each)
        if self.language == PROSE and self._old_lines(prose) > self._old_lines(block.text):
            raise InvalidReply(f"part of the text is outside the fence: {_USE_LONGER_FENCE}")
        if not marked and any(self._continues(block.text, other.text) for other in blocks):
            raise InvalidReply("the text is split over several blocks: give all of it in one")
        return self._completed(block.text)

    def unfenced_text(self, answer: str) -> str | None:
        """Finds Python, or evolve blocks with their markers, in a reply that has no fence."""
        if self.language != PYTHON:
            return self._completed(answer) if self._has_evolve_blocks(answer) else None
        answer = textwrap.dedent(answer)
        first = _CODE_START.search(answer)
        return first and self._completed(_without_closing_prose(answer[first.start() :]))

    def _best(self, blocks: list[Block]) -> Block:
        distinct = {" ".join(block.text.split()): block for block in reversed(blocks)}
        ranks = {text: self._rank(block, list(distinct)) for text, block in distinct.items()}
        best = [distinct[text] for text, rank in ranks.items() if rank == max(ranks.values())]
        if len(best) > 1:
            raise InvalidReply("several blocks could be the new text: give all of it in just one")
        return best[0]

    def _rank(self, block: Block, texts: list[str]) -> tuple[int, ...]:
        """Ranks a block above quotations, excerpts and examples, but not above another draft."""
        text = " ".join(block.text.split())
        shared = self._shared_names(block.text)
        is_code = self.language != PROSE
        return (
            bool(shared),
            text != " ".join(self.old.split()),
            len(shared),
            not any(text != other and text in other for other in texts),
            not is_part_of(text, self.old),
            is_code and not shared and block.is_named,
            is_code and bool(defined_names(block.text)),
            bool(shared) or block.tag == self.language,
        )

    def _are_one_for_each_evolve_block(self, marked: list[Block]) -> bool:
        if len(marked) < 2:
            return False
        given = sum(len(parsing.editable_spans(block.text)) for block in marked)
        has_drafts = any(_are_alike(a.text, b.text) for a, b in itertools.pairwise(marked))
        return given == len(parsing.editable_spans(self._start)) and not has_drafts

    def _check_end(self, block: Block) -> None:
        # Python that has prose after it does not parse, so it needs no closing fence.
        if not (block.is_closed or (self.language == PYTHON and self.is_whole(block.text))):
            raise InvalidReply(f"a fence is never closed: {_USE_LONGER_FENCE}")
        if block.is_doubtful:
            raise InvalidReply(f"it is unclear which lines make up the text: {_USE_LONGER_FENCE}")

    def _continues(self, code: str, other: str) -> bool:
        """Says whether another block holds something that the code needs, or that the file had."""
        if self.language == PROSE or other.strip() in code or top_names(code) & top_names(other):
            return False
        old_lines = {line for line in self.old.split("\n") if re.match(r"[\w#].{5}", line)}
        lost_lines = old_lines - set(code.split("\n"))
        lost_names = defined_names(self.old) - top_names(code)
        if lost_lines & set(other.split("\n")) or lost_names & defined_names(other):
            return True
        if self.language == PYTHON:
            imported = re.findall(r"\w+", " ".join(_IMPORT.findall(other)))
            return not _unbound_names(code).isdisjoint([*top_names(other), *imported])
        has_only_imports = not _IMPORT.sub("", other).strip() and not _IMPORT.search(code)
        return has_only_imports or not defined_names(other).isdisjoint(re.findall(r"\w+", code))

    def _completed(self, text: str) -> str:
        if parsing.has_blocks(self._start):
            text = restore_frozen_text(text, self._start, self.language)
        elif self.language == PYTHON and text.startswith((" ", "\t")):
            text = textwrap.dedent(text)
        check_no_elision(text, f"{self.old}\n{self._start}")
        return text

    def _has_evolve_blocks(self, text: str) -> bool:
        return parsing.has_blocks(self._start) and parsing.has_blocks(text)

    def _shared_names(self, text: str) -> set[str]:
        return self._names & top_names(textwrap.dedent(text))

    def _old_lines(self, text: str) -> int:
        """Counts the lines of several words that a text has in common with the file."""
        shared = set(text.split("\n")) & set(self.old.split("\n"))
        return sum(" " in line.strip() for line in shared)


def _are_alike(first: str, second: str) -> bool:
    return bool(first) and parsing.similarity(first, second) >= _MIN_SIMILARITY


def _unbound_names(code: str) -> set[str]:
    """Returns the names that Python code reads, but nowhere gives a value."""
    read = set()
    bound = set()
    with contextlib.suppress(parsing.InvalidProgram):
        for node in ast.walk(parsing.parse(code)):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                read.add(node.id)
            else:
                names = map(vars(node).get, ("id", "asname", "name", "arg"))
                bound.add(str(next(filter(None, names), "")).partition(".")[0])
    return read - bound


def _without_closing_prose(code: str) -> str:
    """Drops lines from the end of Python until it parses, but never a line that looks like code."""
    line_starts = [found.end() for found in re.finditer(r"\n(?=\S)", code)]
    for end in [len(code), *reversed(line_starts)][:_MAX_PROSE_LINES]:
        if _CODE_START.match(code, end):
            break
        with contextlib.suppress(parsing.InvalidProgram):
            parsing.parse(code[:end])
            return code[:end].rstrip() + "\n"
    return code.rstrip() + "\n"
