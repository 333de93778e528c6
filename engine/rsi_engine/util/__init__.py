"""General helpers that know nothing about runs: errors, files, tables and statistics."""
