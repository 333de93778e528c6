"""Wraps process calls that the standard library lacks. Only `fork` has any effect off Linux."""

import contextlib
import ctypes
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any

IS_LINUX = sys.platform == "linux"
libc = ctypes.CDLL(None, use_errno=True)

_SET_PDEATHSIG = 1
_SET_DUMPABLE = 4
_SET_CHILD_SUBREAPER = 36
_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_MAX_OPEN_FILES = os.sysconf("SC_OPEN_MAX")


def _prctl(option: int, value: int) -> None:
    if IS_LINUX:
        libc.prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def hide_memory() -> None:
    """Stop other processes of this user from reading this one through /proc or ptrace."""
    _prctl(_SET_DUMPABLE, 0)


def raise_oom_score() -> None:
    """Make this process the first that the kernel kills when memory runs out."""
    _prctl(_SET_DUMPABLE, 1)  # A process with hidden memory cannot write its own /proc files.
    with contextlib.suppress(OSError):
        fd = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
        os.write(fd, b"1000")
        os.close(fd)
    hide_memory()


def die_with_parent() -> None:
    _prctl(_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    _prctl(_SET_CHILD_SUBREAPER, 1)


def drop_privileges() -> None:
    """Give up root's capabilities, and any way to gain privileges by running a program."""
    _prctl(_SET_NO_NEW_PRIVS, 1)
    if IS_LINUX:
        libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)())


def fork(target: Callable[..., None], *args: Any, keep: Iterable[int]) -> int:
    """Run `target` in a child that holds stdout, stderr and `keep`, and no other descriptor."""
    pid = os.fork()
    if pid:
        return pid
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        lowest = 3
        for fd in (*sorted(keep), _MAX_OPEN_FILES):
            os.closerange(lowest, fd)
            lowest = fd + 1
        target(*args)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
