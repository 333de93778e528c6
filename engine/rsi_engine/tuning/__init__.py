"""Finds what can be tuned in a program, and suggests new values for it."""
