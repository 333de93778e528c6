"""Lists the folders in which common libraries keep the data sets and models that they download."""

from collections.abc import Mapping
from pathlib import Path

from rsi_sandbox.backends.toolchain import home_folder

# Only these parts are shown. Hugging Face, for one, keeps a token beside them.
_IN_HOME = (
    ".cache/huggingface/hub",
    ".cache/huggingface/modules",
    ".cache/torch/hub",
    ".cache/clip",
    ".cache/whisper",
    ".cache/kagglehub",
    ".keras/datasets",
    ".keras/models",
    "nltk_data",
    "scikit_learn_data",
    "seaborn-data",
    "tensorflow_datasets",
)
_BY_VARIABLE = {"HF_HOME": "hub", "HF_HUB_CACHE": "", "TORCH_HOME": "hub", "NLTK_DATA": ""}
NEEDING_LOCKS = ".cache/huggingface/datasets"
"""Its library writes lock files beside the data, so commands get a folder of links to that."""


def data_caches(variables: Mapping[str, str]) -> set[Path]:
    """Returns those that this user has."""
    paths = {home_folder(variables) / name for name in _IN_HOME}
    paths |= {
        Path(variables[name], part) for name, part in _BY_VARIABLE.items() if name in variables
    }
    return {path for path in paths if path.is_absolute() and path.is_dir()}
