"""Loads what a user wants improved. There is one class for each kind of task."""
