"""Lists the backends that `--sandbox` can name. To add one, subclass `base.Backend` and list it."""

# Each class is named in a string, so that reading this table imports no backend.
BACKENDS = {
    "docker": "rsi_sandbox.backends.docker.backend:DockerBackend",
    "local": "rsi_sandbox.backends.local:LocalBackend",
}
