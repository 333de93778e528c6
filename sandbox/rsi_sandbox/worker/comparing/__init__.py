"""Holds a changed Python repository to the behaviour of the start, call by call.

`rsi_sandbox.calls` does the recording and replaying, inside the user's commands. This package
decides what to run and judges what comes back. It reads only JSON, and unpickles nothing.
"""
