"""Holds the `tune` operator: CMA-ES for many constants, or a search for hyperparameters."""
