"""Holds a changed Python repository to the behaviour of the start, call by call.

`rsi_sandbox.calls` does the recording and replaying, inside the user's commands. This package
decides what to run and judges what comes back. It reads only JSON, and unpickles nothing.

An object is rebuilt on each side by the calls that made it, and compared by what it does and by its
public attributes. Types are exact. The order of a dict's keys counts, unless it is a small record
with string keys. An accidental crash of the start need not be kept, but a `raise` that it wrote
must. A value that cannot be recorded, or a call on which the start varies, never counts as
agreement.
"""
