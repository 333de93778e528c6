"""Finds the values that have a name, in each kind of file."""
