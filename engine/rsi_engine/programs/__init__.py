"""Parses and edits the source text of candidate programs, without running them."""
