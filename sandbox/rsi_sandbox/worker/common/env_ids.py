"""Reads Gymnasium ids, without the cost of importing Gymnasium."""


def is_own_environment(env_id: str) -> bool:
    """Says whether the environment is a user's, which may carry state from episode to episode."""
    return ":" in env_id and not env_id.startswith("rsi_sandbox.")
