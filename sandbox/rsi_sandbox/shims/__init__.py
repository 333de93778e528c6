"""Imitates what other tools' evaluators import. The files are copied onto a guest's path."""
