"""Defines every setting of a run, and turns what a user typed into checked values."""
