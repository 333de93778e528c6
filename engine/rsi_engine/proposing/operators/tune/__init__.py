"""Holds the `tune` operator, which optimises a program's constants with CMA-ES."""
