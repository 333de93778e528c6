"""Holds the operators for a repository, whose programs are patches to several files."""
