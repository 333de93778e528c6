"""Holds the `solve` operator, which optimises the numbers that a program returns."""
