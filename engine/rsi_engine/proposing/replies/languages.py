"""Knows just enough of each language to tell a program's own text from a reply's markup."""

import re

from rsi_engine.files.patches import defined_names

PROSE = "text"
PYTHON = "python"
SHELL = "sh"
DIFF = "diff"
_FAMILIES = {
    PROSE: "txt md markdown mdx rst plain plaintext prompt jinja jinja2 j2 output log",
    PYTHON: "py pyi py3 python3",
    SHELL: "bash zsh shell console terminal shell-session cmd powershell",
    DIFF: "patch udiff",
    "c": "h cc cpp cxx c++ hpp cu cuh cuda cl opencl metal",
    "js": "javascript jsx mjs cjs ts tsx typescript",
    "java": "kt kotlin scala swift cs csharp",
    "rust": "rs",
    "go": "golang",
    "json": "jsonc",
    "yaml": "yml",
    "ruby": "rb",
    "julia": "jl",
    "haskell": "hs",
}
_FAMILY_OF = {name: key for key, names in _FAMILIES.items() for name in (key, *names.split())}

# A literal that is never closed runs to the end, so that no text is scanned twice.
_TRIPLE = r'"""(?:[^"\\]|\\.|"(?!""))*+(?:""")?'
_QUOTED = r'"(?:[^"\\\n]|\\.)*+"?'
_SINGLE = _QUOTED.replace('"', "'")
_TRIPLE_SINGLE = _TRIPLE.replace('"', "'")
_COMMENTS = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
_CHARACTER = r"'(?:\\.|[^\\'\n])'"
_RAW_C = r'R"(?P<tag>\w{0,16})\(.*?(?:\)(?P=tag)"|\Z)'
_RAW_RUST = r'\bb?r(?P<tag>#{0,16})".*?(?:"(?P=tag)|\Z)'
LITERALS = {
    PYTHON: rf"#[^\n]*|{_TRIPLE}|{_TRIPLE_SINGLE}|{_QUOTED}|{_SINGLE}",
    "c": rf"{_COMMENTS}|{_RAW_C}|{_QUOTED}|{_CHARACTER}",
    "js": rf"{_COMMENTS}|{_QUOTED}|{_SINGLE}|`(?:[^`\\]|\\.)*+`(?!`)",
    "java": rf'{_COMMENTS}|{_TRIPLE}|@"[^"]*+"?|{_QUOTED}|{_CHARACTER}',
    "rust": rf'{_COMMENTS}|{_RAW_RUST}|"(?:[^"\\]|\\.)*+"?|{_CHARACTER}',
    "go": rf"{_COMMENTS}|{_QUOTED}|{_CHARACTER}|`[^`]*+`(?!`)",
}
_ASSIGNED = re.compile(r"(?m)^(\w+) *[:=]")
_PYTHON_DEFINITION = re.compile(r"(?m)^(?:async def|def|class) +(\w+)")
_PAIRS = [("(", ")"), ("[", "]"), ("{", "}"), ("/*", "*/"), ("#=", "=#"), ("=begin", "=end")]


def family(language: str) -> str:
    """Returns one name for all of the fence tags and file suffixes that mean the same language."""
    return _FAMILY_OF.get(language.lower(), language.lower())


def top_names(code: str) -> set[str]:
    """Returns the names of the functions, types and top-level variables that code defines."""
    return defined_names(code) | set(_ASSIGNED.findall(code))


def key_names(code: str, language: str) -> set[str]:
    """Returns the names by which a version of a file can be told from a block that only uses it."""
    if language == PROSE:
        return set()
    if language == PYTHON:
        return set(_PYTHON_DEFINITION.findall(code) or _ASSIGNED.findall(code))
    return defined_names(code) or set(_ASSIGNED.findall(code))


def are_different(first: str, second: str) -> bool:
    """Says whether two families are surely different languages."""
    return first != second and first in _FAMILIES and second in _FAMILIES


def literal_spans(code: str, language: str) -> list[tuple[int, int]]:
    """Returns the offsets of the strings and comments that span lines, if the language is known."""
    if language not in LITERALS:
        return []
    found = re.finditer(LITERALS[language], code, re.DOTALL)
    return [each.span() for each in found if "\n" in each[0]]


def looks_unfinished(code: str) -> bool:
    """Says whether code in any language may end inside a string, a comment or a here-document."""
    documents = re.findall(r"""<<[<~-]? ?['"]?([A-Za-z_]\w*)""", code)
    lines = {line.strip() for line in code.split("\n")}
    quotes = re.sub(r"(?<=\w)'(?=\w)", "", code)
    return (
        any(quotes.count(quote) % 2 for quote in "\"'")
        or any(code.count(opening) > code.count(closing) for opening, closing in _PAIRS)
        or not lines.issuperset(documents)
    )
