"""Calls language models: builds prompts, sends them, counts the cost and reads the replies."""
