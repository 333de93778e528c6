"""Holds the built-in Gymnasium environments. Importing a module registers its environment."""
