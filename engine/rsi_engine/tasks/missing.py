"""Reads an error for a package or a tool that is missing, and says how to install it."""

import importlib.util
import re
import shlex
import shutil
import sys
from collections.abc import Iterator

_PACKAGE_OF_MODULE = {
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dotenv": "python-dotenv",
    "mlx_lm": "mlx-lm",
    "pywt": "PyWavelets",
    "shinka": "shinka-evolve",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
_DEBIAN_PACKAGE_OF_TOOL = {
    "Rscript": "r-base",
    "c++": "build-essential",
    "cargo": "cargo",
    "cc": "build-essential",
    "clang": "clang",
    "clang++": "clang",
    "cmake": "cmake",
    "g++": "build-essential",
    "gcc": "build-essential",
    "gfortran": "gfortran",
    "go": "golang-go",
    "iverilog": "iverilog",
    "java": "default-jdk",
    "javac": "default-jdk",
    "make": "build-essential",
    "node": "nodejs",
    "nvcc": "nvidia-cuda-toolkit",
    "rustc": "rustc",
    "yosys": "yosys",
}
_OTHER_INSTALLERS = {"julia": "conda install -c conda-forge julia"}
_MODULE = re.compile(r"No module named '(\w+)[\w.]*'")
_TOOL = re.compile(r"(?m)(?:^|: )([\w.+-]+): (?:command )?not found")
_NOT_FOUND = re.compile(r"(?im)^.*(?:not found|no such file).*")
_LONE_WORD = re.compile(r"(?<![\w./-])[\w+]+(?![\w/]|\.\w)")  # It is no part of a path.


def missing_modules(error: str) -> list[str]:
    """Returns the top-level modules that the text of an error says could not be found."""
    return _MODULE.findall(error)


def install_hints(error: str) -> list[str]:
    """Returns a sentence for each package or tool that the text of an error shows to be missing."""
    return list(dict.fromkeys([*_package_hints(error), *_tool_hints(error)]))


def _package_hints(error: str) -> Iterator[str]:
    python = shlex.quote(sys.executable)
    if importlib.util.find_spec("pip"):
        install = f"{python} -m pip install"
    else:
        install = f"uv pip install --python {python}"
    for module in missing_modules(error):
        package = _PACKAGE_OF_MODULE.get(module, module)
        if importlib.util.find_spec(module):
            yield (
                f"{module} is installed here, but the sandbox lacks it or a part of it. "
                "It sees no editable install, and an image has only its own packages."
            )
        else:
            # A name is all that is known of it, and a stranger may own that name on PyPI.
            yield f"The module {module} is missing. If PyPI has it, run: {install} {package}"


def _tool_hints(error: str) -> Iterator[str]:
    words = _LONE_WORD.findall(" ".join(_NOT_FOUND.findall(error)))
    known = [word for word in words if word in _DEBIAN_PACKAGE_OF_TOOL | _OTHER_INSTALLERS]
    for tool in (*_TOOL.findall(error), *known):
        if shutil.which(tool):
            continue
        if tool in _DEBIAN_PACKAGE_OF_TOOL:
            package = _DEBIAN_PACKAGE_OF_TOOL[tool]
            yield f"{tool} is not on your PATH. On Debian or Ubuntu, run: apt install {package}"
        elif tool in _OTHER_INSTALLERS:
            yield f"{tool} is not on your PATH. Run: {_OTHER_INSTALLERS[tool]}"
        else:
            yield f"{tool} is not on your PATH. Install it, or add its folder to PATH."
