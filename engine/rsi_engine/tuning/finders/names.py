"""Guesses from a name whether a value belongs to the method, or to how the method is measured."""

import re

_MEASURING = r"seeds?\d*|tests?|testing|val|valid|validation|dev|eval|evaluate|evaluation|holdout"
_MEASURING_NAME = re.compile(rf"(^|_)({_MEASURING}|plot|logging)(_|$)")
_MEASURING_SCOPE = re.compile(rf"(^|_)({_MEASURING}|data|dataset|metrics?|plot|log|logging)(_|$)")
_MEASURING_CALL = re.compile(
    r"(^|\.)(make_\w+|\w*split|\w*_(loss|score|error)|rand\w*|normal|uniform|gauss|linspace)$"
    r"|^(np\.|numpy\.)?(random|rng|plt|ax)\."
)


def is_measuring_name(name: str) -> bool:
    """Says whether a name, such as `eval_batch_size`, sets its value apart for measuring."""
    return bool(_MEASURING_NAME.search(in_snake_case(name)))


def is_measuring_section(name: str) -> bool:
    """Says whether a section, class or function with this name defines the measurement."""
    if name == "data":  # It has the batch size.
        return False
    return bool(_MEASURING_SCOPE.search(in_snake_case(name)))


def is_measuring_call(function: str) -> bool:
    """Says whether a function with this name makes data, scores or plots."""
    return bool(_MEASURING_CALL.search(function))


def in_snake_case(name: str) -> str:
    """Writes `learningRate`, `learning-rate` and `LEARNING_RATE` in one way."""
    return re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
