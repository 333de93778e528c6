"""Speaks to the providers' servers over HTTP."""
