"""Reads benchmark harnesses. Each chooses how often to run the code, so only its result counts."""
