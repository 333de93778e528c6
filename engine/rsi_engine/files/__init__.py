"""Holds programs as sets of files, and parses, edits and compares their text without running it."""
