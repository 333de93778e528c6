"""Notices the calls that protected code makes while the command or the check runs."""
