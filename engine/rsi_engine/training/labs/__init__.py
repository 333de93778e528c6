"""Holds the experiments of `rsi-tui lab`, which report their figures beside the published ones.

The five single-file labs follow Python Central Hub's reinforcement-learning chapter.
"""
