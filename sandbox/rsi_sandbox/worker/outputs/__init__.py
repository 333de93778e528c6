"""Compares what a changed repository prints and writes with the start's, in any language."""
