"""Uses Landlock (Linux 5.13 and later) to limit the files and processes a candidate can reach."""

import ctypes
import os
import struct
from collections.abc import Iterable
from pathlib import Path

from rsi_sandbox.worker.isolation.linux import IS_LINUX, libc

_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE = 1
_WRITE_FILE = 2
_READ_FILE = 4
_READ_DIR = 8
_TRUNCATE = 1 << 14
_IOCTL_DEVICE = 1 << 15
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEVICE
_FILE_RIGHT_COUNT_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}
_TCP_BIND_AND_CONNECT = _SIGNALS_AND_ABSTRACT_SOCKETS = 0b11

VERSION = max(0, libc.syscall(_CREATE_RULESET, None, 0, _ASK_VERSION)) if IS_LINUX else 0
SCOPES_SIGNALS = VERSION >= 6


def create_ruleset(
    readable: Iterable[Path],
    writable: Iterable[Path],
    listable: Iterable[Path] = (),
    *,
    allows_tcp: bool = False,
) -> int | None:
    """Return a file descriptor to pass to `enforce`, or None if the kernel has no Landlock."""
    if not VERSION:
        return None
    all_rights = (1 << _FILE_RIGHT_COUNT_BY_VERSION.get(VERSION, 16)) - 1
    network = _TCP_BIND_AND_CONNECT if VERSION >= 4 and not allows_tcp else 0
    scopes = _SIGNALS_AND_ABSTRACT_SOCKETS if SCOPES_SIGNALS else 0
    handled = struct.pack("=QQQ", all_rights, network, scopes)
    rules: int = _checked(libc.syscall(_CREATE_RULESET, handled, len(handled), 0))
    read_rights = _EXECUTE | _READ_FILE | _READ_DIR
    for paths, rights in ((readable, read_rights), (writable, all_rights), (listable, _READ_DIR)):
        for path in paths:
            try:
                fd = os.open(path, os.O_PATH)
            except OSError:
                continue
            allowed = rights if path.is_dir() else rights & _FILE_RIGHTS
            rule = struct.pack("=Qi", allowed, fd)
            _checked(libc.syscall(_ADD_RULE, rules, _PATH_BENEATH, rule, 0))
            os.close(fd)
    return rules


def enforce(rules: int) -> None:
    _checked(libc.syscall(_RESTRICT_SELF, rules, 0))
    os.close(rules)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), "Landlock refused a request")
    return result
