"""Turns runs, candidates and events into Rich text for the command line, app and report."""
