"""Puts what a reply gives for a program's evolve blocks into the text that may not change."""

import bisect
import re

from rsi_engine.files import parsing
from rsi_engine.files.patches import defined_names
from rsi_engine.proposing.replies import edits, languages
from rsi_engine.proposing.replies.edits import InvalidReply
from rsi_engine.proposing.replies.languages import PROSE, top_names

_IMPORT = re.compile(r"(import|from (?!__future__)\S+ import|#include|use) [^({]*")


def restore_frozen_text(code: str, start: str, language: str) -> str:
    """Puts the contents of the reply's evolve blocks into the starting program's other text."""
    spans = parsing.editable_spans(start)
    has_markers = parsing.has_blocks(code)
    if not has_markers:
        code = _without_frozen_text(code, start, language)
    given = parsing.editable_spans(code)
    if len(given) != len(spans):
        raise InvalidReply(f"the program must keep its {len(spans)} EVOLVE-BLOCK pairs")
    contents = []
    for (low, high), (start_low, start_high) in zip(given, spans, strict=True):
        content = code[low:high]
        indent = _code_indent(start[start_low:start_high])
        # If the marker is indented as it was, the content's indentation is deliberate.
        is_in_place = _marker_indent(code, low) == _marker_indent(start, start_low) == indent
        if language != PROSE and not (has_markers and is_in_place):
            content = _shifted(content, indent, language)
        contents.append(content)
    if has_markers and language != PROSE:
        contents[0] = _needed_imports(code, start, "".join(contents)) + contents[0]
    pairs = zip(parsing.frozen_parts(start), [*contents, ""], strict=True)
    return "".join(frozen + content for frozen, content in pairs)


def _needed_imports(code: str, start: str, inside: str) -> str:
    """Returns the imports that a reply adds outside the blocks, which the first block can hold.

    Raises `InvalidReply` if the blocks use anything else that it adds there.
    """
    known = set("".join(parsing.frozen_parts(start)).split("\n"))
    added = [line for line in "".join(parsing.frozen_parts(code)).split("\n") if line not in known]
    low, high = parsing.editable_spans(start)[0]
    is_top_level = not _code_indent(start[low:high])
    moved = [line for line in added if is_top_level and _IMPORT.fullmatch(line)]
    left = [line for line in added if line not in moved]
    names = top_names("\n".join(left)) | _words("\n".join(filter(_IMPORT.match, left)))
    old_words = _words("\n".join(known)) | {"import", "from", "as", "use"}
    lost = (names - old_words - top_names(inside)) & _words(inside)
    if lost:
        advice = "put it between them, since the text outside cannot change"
        raise InvalidReply(f"{min(lost)} is added outside the EVOLVE-BLOCK markers: {advice}")
    return edits.joined(moved)


def _without_frozen_text(code: str, start: str, language: str) -> str:
    """Reads code that has no markers, which is the whole program or only its block's content."""
    low, high = parsing.editable_spans(start)[0]
    before = start[: low - 1].rpartition("\n")[0].strip("\n")
    after = start[high:].partition("\n")[2].strip("\n")
    inside = code.strip("\n").removeprefix(before).removesuffix(after).strip("\n") + "\n"
    parts = _sentences if language == PROSE else defined_names
    if parts(inside) & (parts(f"{before}\n{after}") - parts(start[low:high])):
        raise InvalidReply("the program must keep its EVOLVE-BLOCK markers and all outside")
    return inside


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _sentences(text: str) -> set[str]:
    return {line for line in text.split("\n") if len(line.split()) > 2}


def _marker_indent(code: str, low: int) -> str:
    return edits.indent_of(code[code.rfind("\n", 0, low - 1) + 1 : low])


def _code_indent(code: str) -> str:
    return edits.indent_of(re.sub(r"(?m)^[ \t]*#.*", "", code).strip("\n") or code)


def _shifted(code: str, new: str, language: str) -> str:
    """Changes the depth of code, but not of the lines in a string other than a docstring."""
    old = _code_indent(code)
    if old == new:
        return code
    edges = []
    for start, end in languages.literal_spans(code, language):
        is_docstring = not code[code.rfind("\n", 0, start) + 1 : start].strip()
        if not is_docstring:
            edges += [start, end]

    def shift(line: re.Match[str]) -> str:
        is_in_string = bisect.bisect_right(edges, line.start()) % 2
        return line[0] if is_in_string else edits.reindent(line[0], old, new)

    return re.sub(r"(?m)^.+", shift, code)
