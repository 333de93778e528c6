"""Computes scores in the trusted process, with one `TaskEvaluator` for each kind of task."""
