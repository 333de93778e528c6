"""Reads another tool's config file, and turns its settings into ours."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.config.options import check_file, given_only
from rsi_engine.config.spec import Evaluation, Models, Spec
from rsi_engine.models.transport.providers import PROVIDERS
from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import read_table

_MODEL_SETTINGS = {
    "llm.temperature": "temperature",
    "llm.max_tokens": "max_tokens",
    "llm.timeout": "model_timeout",
}
_CONFIG_SECTIONS = {"llm", "prompt", "database", "evaluator", "max_iterations", "evo_config"}


def is_external_config(table: Mapping[str, Any]) -> bool:
    """Says whether a config file is another tool's, by the names of its sections."""
    return not _CONFIG_SECTIONS.isdisjoint(table)


class ExternalConfig:
    """Gives another tool's settings by dotted name, and reports those that were never taken."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._untaken: dict[str, Any] = {}
        if path:
            self._untaken = dict(_flattened(read_table(path)))
        self._asked_for: list[str] = []

    def take(self, key: str, kind: Any, default: Any = None) -> Any:
        """Returns a setting as the type `kind`, or `default` if the file does not have it."""
        self._asked_for.append(key)
        value = self._untaken.pop(key, None)
        if value is None:
            return default
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(f"In {self.path}, {key} is wrong: {error}.") from None

    def options(self, names: Mapping[str, str]) -> dict[str, Any]:
        """Takes the settings that `names` lists, and returns them under our names for them."""
        given = given_only({ours: self.take(theirs, Any) for theirs, ours in names.items()})
        check_file(given, self.path, Spec, Evaluation, Models)
        return given

    def notes(self) -> tuple[str, ...]:
        """Names the settings not taken so far. Raises `UsageError` if one looks mistyped."""
        for key in self._untaken:
            close = difflib.get_close_matches(key, self._asked_for, n=1, cutoff=0.9)
            if close:
                advice = f"Did you mean {close[0]}?"
                raise UsageError(f"{self.path} has an unknown key {key!r}. {advice}")
        if self._untaken and self.path:
            return (f"Ignored in {self.path.name}: {', '.join(self._untaken)}.",)
        return ()


def _flattened(table: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each setting as `section.key` and its value. Deeper tables stay whole."""
    for key, value in table.items():
        name = prefix + str(key).lower()
        if isinstance(value, dict) and not prefix:
            yield from _flattened(value, f"{name}.")
        else:
            yield name, value


def model_options(config: ExternalConfig) -> dict[str, Any]:
    """Reads the config's models, but never its `api_key`: a file must not send a key anywhere."""
    default_url = config.take("llm.api_base", str, PROVIDERS["openai"].url).rstrip("/")
    listed = config.take("llm.models", list[dict[str, Any]], [])
    urls = {str(each.get("api_base") or default_url).rstrip("/") for each in listed}
    if len(urls) > 1:
        advice = "Use --model provider/name."
        raise UsageError(f"The models in {config.path} have several URLs. {advice}")
    url = next(iter(urls), default_url)

    names = [str(each["name"]) for each in listed if each.get("name") and each.get("weight") != 0]
    for rank in ("primary", "secondary"):
        name = config.take(f"llm.{rank}_model", str)
        weight = config.take(f"llm.{rank}_model_weight", float)
        if name and weight != 0:
            names.append(name)
    options = config.options(_MODEL_SETTINGS)
    if names:
        options |= _models_at(url, names)
    return options


def _models_at(url: str, names: list[str]) -> dict[str, Any]:
    """Returns our options for these models: by their provider if we know it, or else by URL."""
    for prefix, provider in PROVIDERS.items():
        if provider.url == url:
            return {"model": [f"{prefix}/{name}" for name in names]}
    return {"model": names, "base_url": url}
