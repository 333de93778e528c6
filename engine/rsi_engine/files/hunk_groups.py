"""Groups the hunks of a patch that only make sense together.

Tests seldom cover every caller. So a hunk that updates a call must stay for as long as the hunk
that changed the function does, even if no command notices when it is gone.
"""

import functools
import itertools
import re

from rsi_engine.files.patches import Hunk, defined_name, hunks_of

_BINDING = re.compile(r"#define (\w+)|\s*(?:\w+[ *&]+){0,4}?(?:self\.)?(\w+) *(?::[^=]+)?=(?!=)")
_IMPORT = re.compile(r"\s*(?:from \S+ )?(?:import|use) (.*)")
_MAX_LINE_CHARS = 300
_NEARBY_LINES = 60


@functools.lru_cache(maxsize=8)
def linked_groups(patch: str) -> list[list[Hunk]]:
    """Returns the patch's hunks in groups, each of which can be left out only as a whole."""
    hunks = hunks_of(patch)
    words = [set(re.findall(r"\w+", "".join(hunk.old + hunk.new))) for hunk in hunks]
    shared = [_shared_names(hunk) for hunk in hunks]
    local = [_local_names(hunk) for hunk in hunks]
    labels = list(range(len(hunks)))  # Hunks with the same label are in one group.
    for ours, theirs in itertools.permutations(range(len(hunks)), 2):
        names = shared[ours]
        if hunks[ours].path == hunks[theirs].path:
            names = names | _imported(hunks[ours])
            if abs(hunks[ours].start - hunks[theirs].start) < _NEARBY_LINES:
                names = names | local[ours]
        if names & words[theirs]:
            labels = [labels[ours] if label == labels[theirs] else label for label in labels]
    groups: dict[int, list[Hunk]] = {}
    for label, hunk in zip(labels, hunks, strict=True):
        groups.setdefault(label, []).append(hunk)
    return list(groups.values())


def line_groups(patch: str) -> list[list[Hunk]]:
    """Returns each changed line as a group of its own, for a patch that only changes values."""
    groups = []
    for hunk in hunks_of(patch):
        if len(hunk.old) != len(hunk.new):
            groups.append([hunk])
            continue
        for offset, (old, new) in enumerate(zip(hunk.old, hunk.new, strict=True)):
            groups.append([hunk._replace(start=hunk.start + offset, old=(old,), new=(new,))])
    return groups


def _shared_names(hunk: Hunk) -> set[str]:
    """Returns the names that other files may use, whose meaning the hunk changes."""
    defined = {defined_name(line) for line in set(hunk.old) ^ set(hunk.new)}
    assigned = _bound(hunk.old, at_top=True) ^ _bound(hunk.new, at_top=True)
    names = {hunk.scope, *defined, *assigned}
    if hunk.deletes_file or not (hunk.old or hunk.start):  # A whole module comes or goes.
        module = re.sub(r"/(__init__\.py|mod\.rs|index\.[jt]s)$", "", hunk.path)
        names.add(module.rpartition("/")[2].partition(".")[0])
    return {name for name in names if name}


def _local_names(hunk: Hunk) -> set[str]:
    return _bound(hunk.old, at_top=False) ^ _bound(hunk.new, at_top=False)


def _bound(lines: tuple[str, ...], *, at_top: bool) -> set[str]:
    """Returns the variables that lines assign: at the top level or on `self`, or else anywhere."""
    chosen = (line for line in lines if not at_top or re.match(r"\S|\s+self\.", line))
    matches = (_BINDING.match(line[:_MAX_LINE_CHARS]) for line in chosen)
    return {found[1] or found[2] for found in matches if found}


def _imported(hunk: Hunk) -> set[str]:
    def names(lines: tuple[str, ...]) -> set[str]:
        imports = filter(None, map(_IMPORT.match, lines))
        return {name for found in imports for name in re.findall(r"\w+", found[1])} - {"as"}

    return names(hunk.old) ^ names(hunk.new)
