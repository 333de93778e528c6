"""Splits a long Python program into parts that parse alone, so that an edit costs only its part."""

import itertools
import re

_MIN_LONG_CHARACTERS = 10_000
_BEFORE_DEFINITION = re.compile(r"\n\n(?=(?:async def|def|class) |@)")
_DEFINITIONS_PER_SECTION = 4


def sections(code: str) -> list[str]:
    """Returns parts that join up to the code. A short program is one part.

    A cut may fall inside a string. The part before it then fails to parse, which callers check.
    """
    if len(code) < _MIN_LONG_CHARACTERS:
        return [code]
    cuts = [found.end() for found in _BEFORE_DEFINITION.finditer(code)]
    edges = [0, *cuts[::_DEFINITIONS_PER_SECTION], len(code)]
    return [code[start:end] for start, end in itertools.pairwise(edges)]
