"""Writes the program that a search for a policy starts from."""
