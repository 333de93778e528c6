"""Holds LineageSearch, in which planned families of ideas compete."""
