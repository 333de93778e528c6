"""Turns stored runs into comparisons, figures and JSON."""
