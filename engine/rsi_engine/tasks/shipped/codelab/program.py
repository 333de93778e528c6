"""Runs CodeLab's own programs, and times them where they run: a pipe would hide the fast ones."""

import random
import statistics
from time import perf_counter

SOURCES = []


def measure(job, arguments, repeats, interleaved):
    functions, answers = {}, [None] * len(SOURCES)
    for number, source in enumerate(SOURCES):
        try:
            exec(source, names := {})
            answers[number] = names[job](*arguments)
            functions[number] = names[job]
        except Exception as error:
            print(f"program {number}: {error!r}")
    turns = sorted([*functions] * repeats)
    if interleaved:  # In no fixed order, since whatever follows a large program finds a cold cache.
        random.Random(0).shuffle(turns)
    seconds = {number: [] for number in functions}
    for number in turns:
        began = perf_counter()
        functions[number](*arguments)
        seconds[number].append(perf_counter() - began)
    typical = min if interleaved else statistics.median  # Other work only ever adds time.
    return answers, {number: typical(each) for number, each in seconds.items()}
