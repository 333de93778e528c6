"""Makes fresh cases out of recorded ones, and smaller cases out of counterexamples.

A fresh input is shorter, longer, empty, reordered or nested, or holds a constant of the changed
code. What all the recorded inputs share, such as symmetry, sign or a graph's two-way links, is
kept.
"""
