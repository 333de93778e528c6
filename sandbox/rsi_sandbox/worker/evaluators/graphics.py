"""Chooses the library by which MuJoCo draws where there is no display."""

import ctypes
import os
import sys

_VARIABLE = "MUJOCO_GL"
_ADVICE = (
    "MuJoCo needs EGL or OSMesa to draw without a display, and the sandbox has neither. "
    "On Debian or Ubuntu, run: apt install libosmesa6"
)


def choose_library() -> None:
    """Sets `MUJOCO_GL` to a library that is there, and prefers the one that it names already.

    MuJoCo reads the variable when it is imported, so this must come first.
    """
    checks = {"egl": _has_egl, "osmesa": _has_osmesa}
    wanted = os.environ.get(_VARIABLE) or "egl"
    if sys.platform != "linux" or wanted not in checks:
        return
    os.environ.pop(_VARIABLE, None)  # With a library that is missing, the import itself fails.
    for name in (wanted, *checks):
        if checks[name]():
            os.environ[_VARIABLE] = name
            return


def problem() -> str:
    """Says why an environment that uses MuJoCo cannot draw, or returns an empty string."""
    if sys.platform == "linux" and "mujoco" in sys.modules and _VARIABLE not in os.environ:
        return _ADVICE
    return ""


def _has_egl() -> bool:
    """Says whether EGL has a device. The library is often installed with no driver behind it."""
    try:
        find_function = ctypes.CDLL("libEGL.so.1").eglGetProcAddress
    except OSError:
        return False
    find_function.restype = ctypes.c_void_p
    address = find_function(b"eglQueryDevicesEXT")
    if not address:
        return False
    signature = ctypes.CFUNCTYPE(ctypes.c_uint, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    count = ctypes.c_int(0)
    signature(address)(0, None, ctypes.byref(count))
    return count.value > 0


def _has_osmesa() -> bool:
    for version in (8, 6):
        try:
            ctypes.CDLL(f"libOSMesa.so.{version}")
        except OSError:
            continue
        return True
    return False
