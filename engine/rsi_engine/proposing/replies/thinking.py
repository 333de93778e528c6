"""Drops a model's reasoning from its reply, but not a tag that the program itself holds."""

import contextlib
import re

from rsi_engine.proposing.replies.edits import InvalidReply
from rsi_engine.proposing.replies.parts import Block, Prose, Splitter

_NAMES = r"(?:seed:)?(?:think|thinking|thoughts?|reasoning)"
_OPENING = re.compile(rf"\s*(?:<{_NAMES}>|\[THINK\]|◁think▷)")
_CLOSING = re.compile(rf"</{_NAMES}>|\[/THINK\]|◁/think▷")
_NAME_LINE = re.compile(r"(?i)\W{0,20}name\W{0,3}:")


def without_thinking(text: str, language: str = "") -> str:
    """Drops `<think>` text, which may lack its opening tag, or its closing tag if cut off."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")
    is_opened = bool(_OPENING.match(text))
    tags = list(_CLOSING.finditer(text))
    if not tags:
        return "" if is_opened else text
    with contextlib.suppress(InvalidReply):
        answer = _after_tag_in_prose(text, language, is_opened)
        if answer is not None:
            return answer
    if not is_opened:
        return text
    # Reasoning may leave a fence or an edit open, which then seems to quote the tag.
    before_name = (tag for tag in tags if _NAME_LINE.match(text, tag.end()))
    return text[next(before_name, tags[0]).end() :]


def _after_tag_in_prose(text: str, language: str, is_opened: bool) -> str | None:
    """Returns what follows the first closing tag that is in no block, edit, diff or string."""
    lines = text.split("\n")
    may_be_in_block = False
    for part in Splitter(text, lambda: (language, "")):
        if isinstance(part, Block):
            may_be_in_block = part.is_doubtful
        if not isinstance(part, Prose):
            continue
        tag = _CLOSING.search(part.text)
        if tag and not _is_mentioned(part.text, tag):
            answer = "\n".join([part.text[tag.end() :], *lines[part.number + 1 :]])
            if is_opened or not may_be_in_block or _NAME_LINE.match(answer):
                return answer
    return None


def _is_mentioned(line: str, tag: re.Match[str]) -> bool:
    """Says whether a tag is in quotes, or is a word in the middle of a sentence."""
    before = line[: tag.start()]
    after = line[tag.end() :]
    is_quoted = any(before.count(quote) % 2 and quote in after for quote in "\"'`")
    is_word = before.endswith(" ") and after.startswith(" ") and bool(after.strip())
    return (is_quoted and not after.startswith("```")) or is_word
