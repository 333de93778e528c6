"""Holds the search algorithms, which choose the parents and the survivors."""
