"""Reads SEARCH/REPLACE blocks, whose halves may hold lines that look like their own markup."""

import re
from dataclasses import dataclass

from rsi_engine.proposing.replies import languages
from rsi_engine.proposing.replies.edits import Edit, InvalidReply, indent_of, joined

SEARCH_LINE = re.compile(r"(?i)[ \t]*+(<{4,}+|-{7}) *SEARCH\b")
REPLACE_LINE = re.compile(r"(?i)[ \t]*+(>{4,}+|\+{7}) *REPLACE\b")
FENCE_LINE = re.compile(r"(?P<indent>[ \t]*+)(?P<mark>`{3,}+|~{3,}+)(?P<info>[^`]*)")
_OTHER_MARKER = re.compile(r"[ \t]*+<{5,}+ *+(?!HEAD|(?i:SEARCH))")
_RULE = re.compile(r"\s*+={5,}\s*")
_SHORT_TITLE = re.compile(r"\s*\w[\w ]{0,6}")
_ADVICE = "leave such lines out of it, or give all of the new text in one fenced block"
_MAX_DIVIDERS = 50


@dataclass(frozen=True)
class EditBlock(Edit):
    """Holds an edit as it was written. Only the text that it is for can tell how to divide it."""

    lines: list[str]
    dividers: list[int]  # The numbers of the lines that could be its divider.

    def resolved(self, text: str, language: str) -> Edit:
        held = _squeezed(text.split("\n"))
        at = self._divider(held)
        search = self.lines[:at]
        replace = self.lines[at + 1 :]
        if search == _unwrapped(search):
            if _is_wrapped(replace, search, text, language):
                replace = _unwrapped(replace)
        elif _squeezed(search) not in held:
            search = _unwrapped(search)
            replace = _unwrapped(replace)
        return Edit(joined(search), joined(replace))

    def _divider(self, held: str) -> int:
        """Tells the divider from a title's underline, which the text holds too."""
        fitting = [n for n in self.dividers if _squeezed(_unwrapped(self.lines[:n])) in held]
        at = max(fitting, default=self.dividers[0])
        with_divider = _squeezed(self.lines[: at + 1])
        if at and f"<<<<<<< SEARCH\n{with_divider}" in held:
            raise InvalidReply("an edit repeats one that the text quotes: choose other lines")
        may_be_underline = any(self.lines[:at]) and with_divider in held
        has_later_rule = any(map(_RULE.fullmatch, self.lines[at + 1 :]))
        spare = [n for n in self.dividers if n > at and not self._is_part_of_new_text(n, at)]
        gains_divider = bool(fitting) and len(spare) > self.dividers.index(at)
        if gains_divider or (may_be_underline and has_later_rule):
            raise InvalidReply(f"an edit has several ======= lines: {_ADVICE}")
        return at

    def _is_part_of_new_text(self, number: int, divider: int) -> bool:
        """Says whether a line of equals signs is an underline or marks a merge conflict."""
        if any(line.lstrip().startswith("<<<<<<<") for line in self.lines[divider:number]):
            return True
        return number + 1 < len(self.lines) and bool(_SHORT_TITLE.fullmatch(self.lines[number - 1]))


def read_edit_block(lines: list[str], at: int) -> tuple[EditBlock, int]:
    """Reads the block whose SEARCH marker is on a line, and says which line comes after it."""
    depth = 0
    rules = []
    for end in range(at, len(lines)):
        if SEARCH_LINE.match(lines[end]):
            depth += 1
        elif REPLACE_LINE.match(lines[end]):
            depth -= 1
        elif depth == 1 and _RULE.fullmatch(lines[end]):
            rules.append(end - at - 1)
        if depth == 0:
            break
    if depth or not rules:
        raise InvalidReply("an edit lacks its ======= or >>>>>>> REPLACE line")
    body = lines[at + 1 : end]
    usual = indent_of(lines[at]) + "======="
    dividers = [n for n in rules if body[n].rstrip() == usual] or rules
    if len(dividers) > _MAX_DIVIDERS:
        raise InvalidReply(f"an edit has several ======= lines: {_ADVICE}")
    search = joined(_unwrapped(body[: dividers[0]]))
    replace = joined(body[dividers[0] + 1 :])
    return EditBlock(search, replace, body, dividers), end + 1


def check_between_edits(line: str) -> None:
    """Raises `InvalidReply` if a line shows that the edit above it was taken to end too soon."""
    if REPLACE_LINE.match(line):
        raise InvalidReply(f"an edit has several >>>>>>> REPLACE lines: {_ADVICE}")
    if _OTHER_MARKER.match(line):
        raise InvalidReply("an edit must begin with the line <<<<<<< SEARCH", line[:200])


def _is_wrapped(replace: list[str], search: list[str], text: str, language: str) -> bool:
    """Says whether fences at the edges of the new half are markup, when the old half has none."""
    if replace == _unwrapped(replace):
        return False
    if text.strip() and language in languages.LITERALS:
        old = joined(search).strip()
        at = text.find(old if old in text else old.partition("\n")[0])
        return not any(low <= at < high for low, high in languages.literal_spans(text, language))
    first = FENCE_LINE.fullmatch(joined(replace).strip().partition("\n")[0])
    tag = languages.family(first["info"].strip()) if first else ""
    if tag and language in (tag, languages.PROSE):
        return tag == language
    raise InvalidReply(f"an edit's new text begins or ends with a fence: {_ADVICE}")


def _unwrapped(half: list[str]) -> list[str]:
    """Drops a pair of fences around one half of an edit, or a lone fence at its edge."""
    filled = [n for n, line in enumerate(half) if line.strip()]
    fences = [n for n in filled if FENCE_LINE.fullmatch(half[n]) and "```" in half[n]]
    if not fences:
        return half
    opens = fences[0] == filled[0]
    closes = fences[-1] == filled[-1]
    has_lone_fence = len(fences) % 2 == 1
    if opens and closes and len(fences) > 1:
        return half[fences[0] + 1 : fences[-1]]
    if has_lone_fence and opens:
        return half[fences[0] + 1 :]
    if has_lone_fence and closes:
        return half[: fences[-1]]
    return half


def _squeezed(lines: list[str]) -> str:
    return "\n".join(filter(None, map(str.strip, lines)))
