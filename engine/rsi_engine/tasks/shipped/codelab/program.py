"""Runs CodeLab's own programs, and times them where they run: a pipe would hide the fast ones."""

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
    turns = [*functions] * repeats
    seconds = {number: [] for number in functions}
    for number in turns if interleaved else sorted(turns):
        began = perf_counter()
        functions[number](*arguments)
        seconds[number].append(perf_counter() - began)
    return answers, {number: statistics.median(each) for number, each in seconds.items()}
