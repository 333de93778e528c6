"""Holds the Textual app: `application` opens `screens`, which are made of `widgets`."""
