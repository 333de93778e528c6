"""Holds the criteria by which the judge assesses a candidate, one in each file."""
