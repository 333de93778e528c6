"""Keeps runs on disk: the folder, the event database, and the ways to write and read it."""
