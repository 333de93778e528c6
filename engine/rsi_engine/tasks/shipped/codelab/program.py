"""Runs CodeLab's own programs, and times them where they run: a pipe would hide the fast ones.

The clock is the processor's, so that other work on the machine counts for little.
"""

import contextlib
import ctypes
import random
import statistics
from time import process_time

SOURCES = []
QUICK_SECONDS = 0.006
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

# Else glibc gives large arrays back, and whichever program is next pays to fault them in again.
with contextlib.suppress(AttributeError):
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 30)
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 25)


def timed(function, arguments):
    began = process_time()
    function(*arguments)
    return process_time() - began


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
    if interleaved:
        random.Random(0).shuffle(turns)
    seconds = {number: [] for number in functions}
    for number in turns:
        taken = timed(functions[number], arguments)
        if interleaved and taken < QUICK_SECONDS:  # Again, now that the caches are its own.
            taken = timed(functions[number], arguments)
        seconds[number].append(max(taken, 1e-9))
    return answers, {number: statistics.median(each) for number, each in seconds.items()}
