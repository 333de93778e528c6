"""Writes text into Markdown so that neither a renderer nor GitHub acts on it."""

import re

# GitHub finds mentions, references and links after it has taken out the escapes, but not in code.
_CODE = re.compile(r"`(?P<quoted>[^`]*[^`\s][^`]*)`|(?P<word>[^\s`]+)")
_ACTIVE_WORD = re.compile(r"@\w|#\d|://|(?i:www\.|\bGH-\d)")
_PUNCTUATION = re.compile(r"[\\`*_\[\]<>|~&$#!]")
_BLOCK_START = re.compile(r"^(\d*)([-+.)](?= |$)|-(?=[- ]*$))")


def plain_text(text: str, *, in_table: bool = False) -> str:
    """Returns text on one line. Only what it has between single backticks is set as code."""
    line = "".join(each if each.isprintable() else " " for each in text).strip()
    parts: list[str] = []
    end = 0
    for found in _CODE.finditer(line):
        if not (found["quoted"] or _ACTIVE_WORD.search(found[0])):
            continue
        before = _escaped(line[end : found.start()])
        if (parts and not before) or before.endswith("`"):  # Backticks must not run together.
            before += " "
        code = found["quoted"] or found["word"]
        parts += [before, "`", code.replace("|", r"\|") if in_table else code, "`"]
        end = found.end()
    parts.append(_escaped(line[end:]))
    return _BLOCK_START.sub(r"\1\\\2", "".join(parts))


def fenced(text: str, language: str) -> str:
    """Returns a block of code that nothing in the text can close."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _escaped(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", text)
