"""Holds what is particular to the operators of a repository, whose programs are patches."""
