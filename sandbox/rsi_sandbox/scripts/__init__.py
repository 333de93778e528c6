"""Holds single files that a worker copies into its workspace, for commands to run or import.

They run under the user's own Python, so they use the standard library only.
"""
