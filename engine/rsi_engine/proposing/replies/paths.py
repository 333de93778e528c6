"""Recognises the ways in which a reply writes a file's path."""

import re
from collections.abc import Collection

DIRECTIVE = re.compile(r"[ \t*`-]*(?P<verb>READ|DELETE)\b[*`]*:[ \t*`]*(?P<paths>\S.*?)[ \t*`]*")
_HEADING = re.compile(
    r"(?i)[\s#*>/;-]*?(?:\d\. +)?\**(?:(?:new +)?(?:file(?:name)?|path)\**[:=]?\** +)?"
    r"""[*`"']*(?P<path>(?:\.{0,2}/|\.|~/)*\w.*?)[*`"']*"""
    r"(?: +\((?:new|new file|modified|updated)\))?\**:?\**\s*"
)
_PATH = re.compile(r"[^\s()=,;:<>{}\"']*\w\.[A-Za-z]\w*|[./~]*\w[^\s()=,;:<>{}\"']*/[\w.-]+")
_MAX_HEADING_CHARS = 300
_MAX_SENTENCE_CHARS = 500


def written_path(line: str, known: Collection[str] = ()) -> str | None:
    """Returns the path on a line that holds nothing else but markup or a comment's marks.

    A name that does not look like a path, such as `Makefile`, counts only if it is `known`.
    """
    if len(line) > _MAX_HEADING_CHARS:
        return None
    bare = line.strip()
    if _PATH.fullmatch(bare) and not bare.startswith(("#", "*", "`", "//")):
        return bare
    heading = _HEADING.fullmatch(line.removesuffix("*/"))
    if heading and (heading["path"] in known or _PATH.fullmatch(heading["path"])):
        return heading["path"]
    return None


def path_after_fence(info: str, known: Collection[str]) -> str | None:
    """Finds the path on a fence's own line, as in ```python title="src/a.py"."""
    paths = (written_path(word, known) for word in re.split(r"""[\s:="']+""", info))
    return next(filter(None, paths), None)


def paths_in_sentence(sentence: str) -> list[str]:
    """Lists the words of a sentence that could be the names of files."""
    return re.findall(r"[\w./-]*\w\.\w+", sentence[:_MAX_SENTENCE_CHARS])
