"""Starts workers. Every backend runs the same worker code, and isolates it in its own way."""
