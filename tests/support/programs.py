"""Holds a program in the style that a model writes, for tests that edit source."""

MODEL_STYLE = """\
SCALE = 2.5
# EVOLVE-BLOCK-START
GAIN = -1.5  # é, before a constant
THRESHOLD = 12
HISTORY = 5


def control(values):
    window = [0.0] * HISTORY  # fixed
    total = 0.25
    for n in range(3):
        total = total - 0.5 * values[n] + GAIN * values[n + 1] ** 2
    if total > THRESHOLD and len(window) > 4:
        total = total / 4 + 1e-9
    return total + window[4]
# EVOLVE-BLOCK-END
OFFSET = 0.75
"""
