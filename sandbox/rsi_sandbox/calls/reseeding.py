"""Mixes the evaluation's seed into every seed that a Python script sets for itself.

A script that fixes its seed gives one draw of its noise, and a search would fit that draw. This
file is the `sitecustomize` of each measured command. It stands alone, and imports nothing that
Python has not loaded already. An `RSI_SEED` of 0 leaves the script's own numbers as they are.
"""

import os
import sys

_FOLDER = os.path.dirname(__file__)  # noqa: PTH120 (pathlib is slow to import)
_OFFSET = int(os.environ.get("RSI_SEED") or 0) * 2_654_435_761 % 2**31
_MAX_NOTED = 32
_noted: "set[int]" = set()

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def mixed(seed: "Any") -> "Any":
    """Returns another seed of the same kind. A generator, or None, stays as it is."""
    if isinstance(seed, (list, tuple)) and seed:  # NumPy takes several numbers as one seed.
        return [mixed(seed[0]), *seed[1:]]
    if isinstance(seed, str):
        return f"{seed} {_OFFSET}" if _OFFSET else seed
    if getattr(seed, "ndim", 0) or not hasattr(seed, "__index__") or seed < 0:
        return seed
    number = int(seed)
    _note(number)
    if not _OFFSET:
        return seed
    high, low = divmod(number, 2**31)  # Libraries limit a seed to 31, 32 or 64 bits.
    return high * 2**31 + (low + _OFFSET) % 2**31


def _note(seed: int) -> None:
    """Tells the worker of a seed, so that it can see a candidate change one."""
    if seed in _noted or len(_noted) >= _MAX_NOTED or _is_library_loading():
        return
    _noted.add(seed)
    try:
        with open(f"{_FOLDER}/seeds", "a") as file:  # noqa: PTH123
            file.write(f"{seed}\n")
    except OSError:  # The script may have emptied its temporary folder.
        pass


def _is_library_loading() -> bool:
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame is None or frame.f_globals.get("__name__") == "__main__":
        return False
    return "-packages/" in frame.f_code.co_filename


def _mixing(function: "Callable[..., Any]", name: str, position: int = 0) -> "Callable[..., Any]":
    """Wraps a function that takes a seed at `position`, or under `name`."""
    import functools

    @functools.wraps(function)
    def with_mixed_seed(*args: "Any", **kwargs: "Any") -> "Any":
        if len(args) > position:
            args = (*args[:position], mixed(args[position]), *args[position + 1 :])
        elif name in kwargs:
            kwargs[name] = mixed(kwargs[name])
        return function(*args, **kwargs)

    return with_mixed_seed


def _patch_random(module: "Any") -> None:
    module.Random.seed = _mixing(module.Random.seed, "a", position=1)
    module.seed = module._inst.seed


def _patch_numpy(module: "Any") -> None:
    real: Any = module.RandomState

    class AnyRandomState(type):
        # Libraries check for this class, and NumPy makes instances of the real one too.
        def __instancecheck__(cls, instance: object) -> bool:
            if cls is RandomState:
                return isinstance(instance, real)
            return super().__instancecheck__(instance)

    class RandomState(real, metaclass=AnyRandomState):  # type: ignore[misc]
        __module__ = "numpy.random"
        __qualname__ = "RandomState"

        def __init__(self, seed: "Any" = None) -> None:
            super().__init__(mixed(seed))

        def seed(self, seed: "Any" = None) -> None:
            super().seed(mixed(seed))

    module.RandomState = RandomState
    for name in ("seed", "default_rng"):
        if hasattr(module, name):
            setattr(module, name, _mixing(getattr(module, name), "seed"))
            getattr(module, name).__module__ = "numpy.random"  # By this name it is pickled.


def _patch_torch(module: "Any") -> None:
    module.manual_seed = module.random.manual_seed = _mixing(module.manual_seed, "seed")
    for name in ("manual_seed", "manual_seed_all"):
        setattr(module.cuda, name, _mixing(getattr(module.cuda, name), "seed"))


_PATCHES = {"random": _patch_random, "numpy.random": _patch_numpy, "torch": _patch_torch}


class _PatchingLoader:
    """Loads a module with its own loader, and then patches it."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _patch(module)


class _Finder:
    """Has each library patched when it is imported, so that none is imported needlessly."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _PATCHES:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            if spec and spec.loader:
                spec.loader = _PatchingLoader(spec.loader)
                return spec
        return None


def _patch(module: "Any") -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        _PATCHES[module.__name__](module)
    except AttributeError:  # It is the user's own module of that name.
        pass


def _run_other_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    ours = sys.modules.pop("sitecustomize")
    try:  # noqa: SIM105
        __import__("sitecustomize")
    except Exception:  # As in Python's own start-up, a missing or broken one stops nothing.
        pass
    sys.modules["sitecustomize"] = ours


def _install() -> None:
    sys.meta_path.insert(0, _Finder())
    for name in _PATCHES:
        if name in sys.modules:
            _patch(sys.modules[name])
    _run_other_sitecustomize()


if __name__ == "sitecustomize":
    _install()
