"""Holds the screens and dialogs of the app, which handle keys and send commands to runs."""
