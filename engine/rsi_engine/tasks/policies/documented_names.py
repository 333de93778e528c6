"""Reads what an environment's docstring calls each number of its observations or its actions.

It takes a table or a list with an index on each line, or one sentence that lists them in order.
"""

import re

_SUBJECT = re.compile(r"(?im)^[\s#*>-]*(?:the |an |each )?(observation|state|action|reward)s?\b")
_HEADING = re.compile(r"(?m)^\s*#+ ")
_INDEXED = re.compile(r"(?m)^[\s|*-]*\[?(\d+)(?:\]:?|\s*[|:=]|[.)]\s|\s+-\s|\s{2,})\s*([^|\n]+)")
_SENTENCE_END = re.compile(r"\.(?:\s|$)|\n\s*\n")
_ASIDE = re.compile(r"\([^)]*\)")
_SEPARATOR = re.compile(r"[,;]\s*(?:and\s+)?")
_FILLERS = {"a", "an", "the", "of", "to", "s"}
_MAX_WORDS = 4


def documented(doc: str, subject: str, indices: range) -> list[str]:
    """Returns a name for each index, or nothing unless the docstring describes exactly those."""
    for passage in _passages(doc, subject):
        phrases = _indexed(passage, indices) or _listed(passage, len(indices))
        if phrases:
            return [_shortened(phrase) for phrase in phrases]
    return []


def _passages(doc: str, subject: str) -> list[str]:
    """Returns the text after each mention of the subject that starts a line or a sentence."""
    doc = re.sub(r"(?<=[a-z)])\. +(?=[A-Z])", ".\n", doc)
    mentions = list(_SUBJECT.finditer(doc))
    passages = []
    for number, mention in enumerate(mentions):
        if _topic(mention) != subject:
            continue
        others = (each for each in mentions[number:] if _topic(each) != subject)
        end = next((each.start() for each in others), len(doc))
        passages.append(_HEADING.split(doc[mention.end() : end])[0])
    return passages


def _topic(mention: re.Match[str]) -> str:
    return mention[1].lower().replace("state", "observation")


def _indexed(passage: str, indices: range) -> list[str]:
    rows = _INDEXED.findall(passage)
    if [int(index) for index, _ in rows] != list(indices):
        return []
    return [phrase for _, phrase in rows]


def _listed(passage: str, count: int) -> list[str]:
    sentence = _SENTENCE_END.split(_ASIDE.sub("", passage))[0]
    _, colon, listing = sentence.partition(":")
    *phrases, last = _SEPARATOR.split(listing)
    if len(phrases) == count - 2:
        phrases += last.split(" and ")
    else:
        phrases.append(last)
    is_numbered = any(re.match(r"\s*\d", phrase) for phrase in phrases)
    return phrases if colon and len(phrases) == count and not is_numbered else []


def _shortened(phrase: str) -> str:
    """Joins a phrase's first few words, as in `stock_on_hand`."""
    head = re.split(r"[,;:]|\s[-=]\s|\s{2,}", _ASIDE.sub("", phrase).strip())[0]
    plain = re.sub(r"(?<!\w)-(?=\d)", "minus ", head.lower()).replace("n't", "nt")
    words = re.findall(r"[a-z0-9_]+", plain)
    return "_".join([word for word in words if word not in _FILLERS][:_MAX_WORDS])
