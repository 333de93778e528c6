"""Names the places within a call's arguments, so that calls can be compared place by place.

`#0` is the first argument, `#0.size` its field `size`, and `#0[]` any one of its items.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..common.steps import Arguments
from ..observing.describing import is_record

Given = dict[str, Any]
"""Holds the arguments of one call, by place."""
_MAX_TUPLE_FIELDS = 6


def given_in(arguments: Arguments) -> Given:
    """Returns a call's arguments by place."""
    by_position = {f"#{position}": each for position, each in enumerate(arguments.args)}
    return {**by_position, **arguments.kwargs}


def with_given(arguments: Arguments, given: Given) -> Arguments:
    """Returns the same call with other arguments."""
    args = tuple(given[f"#{position}"] for position in range(len(arguments.args)))
    return Arguments(arguments.subject, args, {name: given[name] for name in arguments.kwargs})


def is_argument(place: str) -> bool:
    """Says whether a place is a whole argument, and not a part of one."""
    return "." not in place and "[" not in place


def has_fields(value: Any) -> bool:
    """Says whether each part of a value has a meaning of its own, as in a record."""
    if type(value) is tuple:
        return len(value) <= _MAX_TUPLE_FIELDS
    return type(value) is dict and is_record(value)


def parts(value: Any, place: str) -> Iterator[tuple[Any, str, Any]]:
    """Yields the key, the place and the value of each part of a list, a tuple or a dictionary."""
    if type(value) not in (list, tuple, dict):
        return
    is_by_field = has_fields(value)
    for key, part in value.items() if type(value) is dict else enumerate(value):
        yield key, f"{place}.{key}" if is_by_field else f"{place}[]", part


def with_part(value: Any, key: Any, part: Any) -> Any:
    """Returns a copy of a container, with one part replaced."""
    if type(value) is dict:
        return {**value, key: part}
    return type(value)([*value[:key], part, *value[key + 1 :]])
