"""Finds the numbers that have a name, in each kind of file."""
