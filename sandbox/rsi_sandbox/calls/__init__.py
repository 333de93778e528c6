"""Records and replays calls into a repository's editable code, inside the user's own commands.

This package is copied into the workspace under another name, so its imports are relative. It runs
under the user's Python, 3.9 or later, and needs only the standard library. It observes, and leaves
every judgement to `worker.comparing`.

A *step* is one call. A *case* is a list of steps: those that made and changed some objects, and
then a call that uses them. Running a case gives an *observation*. All three are JSON.
"""
