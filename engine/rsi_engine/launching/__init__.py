"""Plans runs, starts and stops their engine processes, and checks the machine."""
