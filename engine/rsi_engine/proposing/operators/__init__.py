"""Holds the operators, each of which makes a new program from parent programs."""
