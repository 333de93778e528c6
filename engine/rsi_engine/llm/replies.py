"""From whatever a model wrote to a program, or to the exact reason why there is none."""

import contextlib
import re
import textwrap
from typing import NamedTuple

from rsi_engine.llm import edits
from rsi_engine.programs import parsing
from rsi_engine.programs.parsing import InvalidProgram

_FENCE = re.compile(r"([ \t]*)(?:[^`]*[.:] *)?(`{3,}|~{3,})[ \t]*([^`\s]*)[^`]*")
_DEFINITION = re.compile(r"^(?:async def|def|class) +(\w+)", re.MULTILINE)
_CODE_START = re.compile(
    r"^(import \w|from \S+ import |class \w+.*:|(async )?def \w+\(|@\w|\w+ = |# *EVOLVE-BLOCK)",
    re.MULTILINE,
)
_HUNK = re.compile(r"^@@.*@@", re.MULTILINE)
_MOST_TRIMS = 40


class Draft(NamedTuple):
    code: str
    name: str
    description: str


class _Block(NamedTuple):
    language: str
    text: str
    closed: bool


def read_reply(text: str, base: str, start: str, *, truncated: bool = False) -> Draft:
    """Edits apply to `base`. What lies outside the evolve blocks of `start` never changes."""
    answer = without_thinking(text)
    try:
        code = _program(answer, base, start, truncated)
    except InvalidProgram:
        if truncated:
            raise InvalidProgram("truncated", "the reply was cut off (see --max-tokens)") from None
        raise
    prose = re.split(r"```|<{4,}", answer)[0]
    return Draft(code, _label(prose, "name")[:60], _label(prose, "description")[:400])


def without_thinking(text: str) -> str:
    """Some servers send only the closing tag. An opening tag alone means it never finished."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")
    closing = re.search(r"</think(ing)?>", text)
    opens = re.match(r"\s*<think(ing)?>", text)
    if closing and (opens or text.count("```", 0, closing.start()) % 2 == 0):
        return text[closing.end() :]
    return "" if opens else text


def _program(answer: str, base: str, start: str, truncated: bool) -> str:
    if edits.has_edit_blocks(answer):
        if truncated:  # The edits that arrived may need one that did not.
            raise InvalidProgram("truncated", "")
        return edits.apply_edits(base, edits.read_edit_blocks(answer + "\n"))
    blocks = [b for b in _blocks(answer) if b.text.strip() and (b.closed or not truncated)]
    diffs = [b.text for b in blocks if b.language in ("diff", "patch") or _HUNK.search(b.text)]
    if not blocks and (hunk := _HUNK.search(answer)):
        diffs = [answer[hunk.start() :]]
    wanted = set(_DEFINITION.findall(start))

    def defined(code: str) -> int:
        return len(wanted.intersection(_DEFINITION.findall(code)))

    whole = [block.text for block in blocks if block.text not in diffs]
    has_whole = any(map(defined, whole))
    if truncated and not has_whole:
        raise InvalidProgram("truncated", "")
    if diffs and not has_whole:
        return edits.apply_edits(base, [e for d in diffs for e in edits.read_unified_diff(d)])
    if has_whole:  # Not a usage example; and of a draft and its final form, the last.
        code = max(reversed(whole), key=defined)
    else:
        code = max(whole, key=len) if whole else _unfenced(answer)
    return _graft(code, start) if parsing.has_blocks(start) else code


def _blocks(answer: str) -> list[_Block]:
    blocks: list[_Block] = []
    lines = iter(answer.split("\n"))
    for line in lines:
        if ("```" in line or "~~~" in line) and (opening := _FENCE.fullmatch(line)):
            indent, fence, language = opening.groups()
            inside, closed = list[str](), False
            for inner in lines:
                # A fence that is indented deeper than ours belongs to a docstring.
                is_ours = len(inner) - len(inner.lstrip()) < len(indent) + 4
                if closed := is_ours and inner.strip().startswith(fence):
                    break
                inside.append(inner)
            text = "\n".join(inside).strip("\n") + "\n"
            is_indented = bool(edits.indent_of(text)) and not _HUNK.search(text)
            kept = textwrap.dedent(text) if is_indented else text
            blocks.append(_Block(language.lower(), kept, closed))
    return blocks


def _unfenced(answer: str) -> str:
    """From the first line that looks like code, without any prose that follows it."""
    answer = textwrap.dedent(answer)
    if not (first := _CODE_START.search(answer)):
        raise InvalidProgram(
            "reply", "the reply holds no program and no edit", answer.strip()[:500]
        )
    code = answer[first.start() :]
    ends = [len(code), *(m.end() for m in reversed(list(re.finditer(r"\n(?=\S)", code))))]
    for end in ends[:_MOST_TRIMS]:
        if _CODE_START.match(code, end):  # Cutting here would hide a real syntax error.
            break
        with contextlib.suppress(InvalidProgram):
            parsing.parse(code[:end])
            return code[:end].rstrip() + "\n"
    return code.rstrip() + "\n"


def _graft(code: str, start: str) -> str:
    """Only the inside of the reply's evolve blocks is taken."""
    frozen = parsing.frozen_parts(start)
    if parsing.has_blocks(code):
        insides = [code[low:high] for low, high in parsing.editable_spans(code)]
    else:
        insides = [_unmarked_inside(code, start)]
    if len(insides) != len(frozen) - 1:
        raise InvalidProgram(
            "reply", f"the program must keep its {len(frozen) - 1} EVOLVE-BLOCK pairs"
        )
    return "".join(a + b for a, b in zip(frozen, [*insides, ""], strict=True))


def _unmarked_inside(code: str, start: str) -> str:
    """A reply with no markers is the whole program, or only what goes inside its one block."""
    low, high = parsing.editable_spans(start)[0]
    before = start[: low - 1].rpartition("\n")[0].strip("\n")
    after = start[high:].partition("\n")[2].strip("\n")
    inside = code.strip("\n").removeprefix(before).removesuffix(after).strip("\n") + "\n"
    indent = edits.indent_of(start[low:high])
    if indent and set(_DEFINITION.findall(inside)) & set(_DEFINITION.findall(start)):
        raise InvalidProgram(
            "reply", "the program must keep its EVOLVE-BLOCK markers and all outside"
        )
    return edits.reindent(inside, edits.indent_of(inside), indent)


def _label(prose: str, label: str) -> str:
    found = re.search(
        rf"<{label}>\s*([^<\n]*)|^[ \t#*_-]*{label}[ \t*_]*:[ \t*_]*(.*)$", prose, re.I | re.M
    )
    return " ".join((found[1] or found[2] or "").strip(" *`\"'").split()) if found else ""
