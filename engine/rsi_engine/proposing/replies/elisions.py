"""Finds a note, such as "rest unchanged", that a model wrote in place of code."""

import itertools
import re

from rsi_engine.files.patches import defined_names

_COMMENT = re.compile(
    r"(?:^|\s)(?:#|//|/\*|<!--|--|[%;])+ ?(.*)|^\s*([\[(<]?(?:\.\.\.|…).*|[\[(].*[\])])$"
)
_THINGS = (
    r"(code|file|program|prompt|class(es)?|functions?|methods?|imports|helpers?|implementation)"
)
_SAME = r"(unchanged|(the )?same( as (before|above))?|as (before|above|is)|omitted|not shown)"
_ELISION = re.compile(
    rf"(?i)\W*(\.\.\.|…).*\b(rest|existing|remaining|previous|other|left out|{_SAME})\b.*"
    rf"|\W*(keep |the )*(rest|existing|remaining|previous|other)\b.*(\.\.\.|…)\W*"
    rf"|\W*(the )?(rest of (the |your )?|existing ){_THINGS}( (goes )?here)?\W*"
    rf"|.*\b({_THINGS}|rest|everything else)\b( \w+){{0,3}}\W+{_SAME}( for brevity)?\W*"
)
_LONE_ELISION = re.compile(r"(?i)\s*(#|//|/\*|<!--)\W*(\.\.\.|…|same as before)\W*")
_BARE_NOTE = re.compile(
    rf"(?i)\W*(body |implementation )?({_SAME}|no changes?|same as (in )?(the )?\w+)\W*"
)
_MAX_NOTE_CHARS = 200
_EMPTY_BODY = re.compile(r"pass|\.\.\.|\};?|end|")


def find_elision(new: str, old: str) -> str | None:
    """Returns the first line of `new` that seems to stand for code left out, if any."""
    old_lines = [line.strip() for line in old.split("\n") if line.strip()]
    known = set(old_lines)
    lines = [line for line in new.split("\n") if line.strip()]
    for line, following in itertools.pairwise([*lines, ""]):
        if len(line) >= _MAX_NOTE_CHARS or line.strip() in known:
            continue
        if _LONE_ELISION.fullmatch(line):
            return line.strip()
        note = _note_on(line)
        if not note:
            continue
        has_dots = "..." in note or "…" in note
        ends_body = _EMPTY_BODY.fullmatch(following.strip()) or _depth(following) < _depth(line)
        if has_dots or ends_body or not _follows_no_gap(following.strip(), old_lines, lines):
            return line.strip()
    return None


def _note_on(line: str) -> str:
    """Returns a line's comment, if it says that something is unchanged or left out."""
    comment = _COMMENT.search(line)
    if not comment:
        return ""
    text = comment[1] or comment[2] or ""
    has_no_code = not line[: comment.start()].strip() or "{" in line or "pass" in line
    is_note = _ELISION.fullmatch(text) or (has_no_code and _BARE_NOTE.fullmatch(text))
    return text if is_note else ""


def _follows_no_gap(line: str, old: list[str], new: list[str]) -> bool:
    """Says whether nothing is missing above an old line, so that a note there only heads it."""
    new = [each.strip() for each in new]
    names = defined_names(line)
    if names:
        if not defined_names("\n".join(old)) <= defined_names("\n".join(new)):
            return False
        if line in old:
            return True
        # A definition is still the old one after its signature changes.
        line = next((each for each in old if defined_names(each) == names), line)
    return line in old and (line == old[0] or old[old.index(line) - 1] in new)


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
