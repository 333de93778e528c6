"""Holds CodeLab, in which a DQN learns which edits speed up a program."""
