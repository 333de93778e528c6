"""Parses the options that a user types, for both the command line and the app."""
