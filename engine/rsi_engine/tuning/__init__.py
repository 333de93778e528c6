"""Finds the numbers in a program that can be tuned, and suggests new values for them."""
