"""Makes new programs: the operators, the prompts that they send, and the reading of replies."""
