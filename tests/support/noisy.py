"""Builds noisy tasks whose candidates have a known true score, and a model that proposes them."""

from support.cli import write
from support.model_server import fenced

PROGRAM = "NAME = {name!r}\nVALUE = {value!r}\n"
SCORERS = {
    # The noise has a standard deviation of 1, and is the same whenever a seed is played again.
    "seeds": """
        import random

        def evaluate(program, seed):
            return program.VALUE + random.Random(f"{salt} {{program.NAME}} {{seed}}").gauss(0, 1)
    """,
    # The seed changes nothing, and every call has new noise.
    "repeats": """
        import random
        rng = random.Random({salt})

        def evaluate(program, seed):
            return program.VALUE + rng.gauss(0, 1)
    """,
    # A time with 2% noise, on a machine whose speed changes by `drift` over 130 calls.
    # A share of the calls, `failing`, ends in an error, whatever the program.
    "timing": """
        import itertools, random
        rng, calls = random.Random({salt}), itertools.count()
        faults = random.Random("faults {salt}")

        def evaluate(program, seed):
            assert faults.random() >= {failing}, "the port is in use"
            return (1 - program.VALUE) * (1 + {drift} * next(calls) / 130) * rng.gauss(1, 0.02)
    """,
}


def write_noisy(
    kind="seeds", salt=0, *, drift=0.0, failing=0.0, toml="", scorer=None, folder="noisy"
):
    return write(
        folder,
        task_toml=toml + ('\ndirection = "minimise"' if kind == "timing" else ""),
        program_py=PROGRAM.format(name="start", value=0.0),
        evaluate_py=scorer or SCORERS[kind].format(salt=salt, drift=drift, failing=failing),
    )


def replies(values):
    """Returns a reply for each true value. The one at index `n` becomes candidate `c{n + 1}`."""
    return [fenced(PROGRAM.format(name=f"c{n}", value=v)) for n, v in enumerate(values, 1)]
