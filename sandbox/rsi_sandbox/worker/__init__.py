"""The code that runs inside a sandbox. It needs only the standard library, NumPy and Gymnasium.

A worker is a tree of processes:

    supervisor            relays the host's messages, one line of JSON each
      scorer (per slot)   trusted: its `TaskEvaluator` owns the environments, seeds and score
        fork server       forked before the task arrives, so it holds no secret
          guest           untrusted and confined: runs one candidate, then is killed
"""
