"""Extracts a program from whatever a model wrote, or says exactly why there is none."""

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
    r"(?m)^(import \w|from \S+ import |class \w+.*:|(async )?def \w+\(|@\w|\w+ = |# *EVOLVE-BLOCK)"
)
_HUNK = re.compile(r"^@@.*@@", re.MULTILINE)
_MAX_TRIMS = 40


class ParsedReply(NamedTuple):
    """Holds the program in a reply, with the name and description that the model gave it."""

    code: str
    name: str
    description: str


class _FencedBlock(NamedTuple):
    language: str
    text: str
    closed: bool


def read_reply(text: str, base: str, start: str, *, truncated: bool = False) -> ParsedReply:
    """Reads a whole program or edits to `base` from a reply, or raises `InvalidProgram`.

    `start` is the starting program, whose text outside the evolve blocks never changes.
    """
    answer = without_thinking(text)
    try:
        code = _extract_program(answer, base, start, truncated)
    except InvalidProgram:
        if truncated:
            raise InvalidProgram("truncated", "the reply was cut off (see --max-tokens)") from None
        raise
    prose = re.split(r"```|<{4,}", answer)[0]
    name, description = _read_label(prose, "name"), _read_label(prose, "description")
    return ParsedReply(code, name[:60], description[:400])


def without_thinking(text: str) -> str:
    """Drops `<think>` text, which may lack its opening tag, or its closing tag if cut off."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")
    closing = re.search(r"</think(ing)?>", text)
    opens = re.match(r"\s*<think(ing)?>", text)
    if closing and (opens or text.count("```", 0, closing.start()) % 2 == 0):
        return text[closing.end() :]
    return "" if opens else text


def _extract_program(answer: str, base: str, start: str, truncated: bool) -> str:
    if edits.has_edit_blocks(answer):
        if truncated:  # The edits that arrived may need one that did not.
            raise InvalidProgram("truncated", "")
        return edits.apply_edits(base, edits.read_edit_blocks(answer + "\n"))
    blocks = [b for b in _fenced_blocks(answer) if b.text.strip() and (b.closed or not truncated)]
    diffs = [b.text for b in blocks if b.language in ("diff", "patch") or _HUNK.search(b.text)]
    if not blocks and (hunk := _HUNK.search(answer)):
        diffs = [answer[hunk.start() :]]
    known_names = set(_DEFINITION.findall(start))

    def count_known_names(code: str) -> int:
        return len(known_names.intersection(_DEFINITION.findall(code)))

    programs = [block.text for block in blocks if block.text not in diffs]
    has_program = any(map(count_known_names, programs))
    if truncated and not has_program:
        raise InvalidProgram("truncated", "")
    if diffs and not has_program:
        return edits.apply_edits(base, [e for d in diffs for e in edits.read_unified_diff(d)])
    if has_program:  # Skip usage examples. Of a draft and its final form, take the last.
        code = max(reversed(programs), key=count_known_names)
    else:
        code = max(programs, key=len) if programs else _unfenced_code(answer)
    return _restore_frozen_text(code, start) if parsing.has_blocks(start) else code


def _fenced_blocks(answer: str) -> list[_FencedBlock]:
    blocks: list[_FencedBlock] = []
    lines = iter(answer.split("\n"))
    for line in lines:
        if ("```" in line or "~~~" in line) and (opening := _FENCE.fullmatch(line)):
            indent, fence, language = opening.groups()
            inside, closed = list[str](), False
            for inner in lines:
                # A fence that is indented deeper than the opening one belongs to a docstring.
                may_close = len(inner) - len(inner.lstrip()) < len(indent) + 4
                if closed := may_close and inner.strip().startswith(fence):
                    break
                inside.append(inner)
            text = "\n".join(inside).strip("\n") + "\n"
            if edits.indent_of(text) and not _HUNK.search(text):
                text = textwrap.dedent(text)
            blocks.append(_FencedBlock(language.lower(), text, closed))
    return blocks


def _unfenced_code(answer: str) -> str:
    """Takes the text from the first line that looks like code, less any prose that follows it."""
    answer = textwrap.dedent(answer)
    if not (first := _CODE_START.search(answer)):
        raise edits.InvalidReply("the reply holds no program and no edit", answer.strip()[:500])
    code = answer[first.start() :]
    ends = [len(code), *(m.end() for m in reversed(list(re.finditer(r"\n(?=\S)", code))))]
    for end in ends[:_MAX_TRIMS]:
        if _CODE_START.match(code, end):  # Cutting here would hide a real syntax error.
            break
        with contextlib.suppress(InvalidProgram):
            parsing.parse(code[:end])
            return code[:end].rstrip() + "\n"
    return code.rstrip() + "\n"


def _restore_frozen_text(code: str, start: str) -> str:
    """Puts the contents of the reply's evolve blocks into the starting program's other text."""
    frozen = parsing.frozen_parts(start)
    if parsing.has_blocks(code):
        contents = [code[low:high] for low, high in parsing.editable_spans(code)]
    else:
        contents = [_block_content(code, start)]
    if len(contents) != len(frozen) - 1:
        raise edits.InvalidReply(f"the program must keep its {len(frozen) - 1} EVOLVE-BLOCK pairs")
    return "".join(a + b for a, b in zip(frozen, [*contents, ""], strict=True))


def _block_content(code: str, start: str) -> str:
    """Reads code that has no markers, which is the whole program or only its block's content."""
    low, high = parsing.editable_spans(start)[0]
    before = start[: low - 1].rpartition("\n")[0].strip("\n")
    after = start[high:].partition("\n")[2].strip("\n")
    inside = code.strip("\n").removeprefix(before).removesuffix(after).strip("\n") + "\n"
    indent = edits.indent_of(start[low:high])
    if indent and set(_DEFINITION.findall(inside)) & set(_DEFINITION.findall(start)):
        raise edits.InvalidReply("the program must keep its EVOLVE-BLOCK markers and all outside")
    return edits.reindent(inside, edits.indent_of(inside), indent)


def _read_label(prose: str, label: str) -> str:
    pattern = rf"<{label}>\s*([^<\n]*)|^[ \t#*_-]*{label}[ \t*_]*:[ \t*_]*(.*)$"
    found = re.search(pattern, prose, re.IGNORECASE | re.MULTILINE)
    return " ".join((found[1] or found[2] or "").strip(" *`\"'").split()) if found else ""
