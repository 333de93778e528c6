"""Samples where a repository's command spends its time.

Python is sampled by py-spy, or else by a timer inside it. Compiled code is stopped for a moment,
since Docker does not allow perf. Only processor time counts.
"""
