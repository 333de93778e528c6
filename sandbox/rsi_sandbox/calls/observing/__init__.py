"""Turns what a call did into JSON that can be compared outside the process."""
