"""Blocks the system calls that Landlock leaves open: sockets, process groups, file modes, IPC."""

import ctypes
import errno
import platform
import struct

from rsi_sandbox.worker.isolation.linux import IS_LINUX, libc

# Each system call has its numbers on (x86-64, arm64), with None where there is no such call.
_Calls = dict[str, tuple[int, int | None]]
_SOCKETS: _Calls = {"socket": (41, 198)}
_REFUSED: _Calls = {
    "io_uring_setup": (425, 425),
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "unshare": (272, 97),
    # These make kernel objects that would outlive the guest.
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    "mq_open": (240, 180),
    "add_key": (248, 217),
    "keyctl": (250, 219),
}
# These report success and do nothing, since ordinary libraries call them routinely.
_IGNORED: _Calls = {
    # Staying in one process group lets one signal end everything that a guest started.
    "setsid": (112, 157),
    "setpgid": (109, 154),
    "setpriority": (141, 140),
    "sched_setaffinity": (203, 122),
    "sched_setscheduler": (144, 119),
    "sched_setattr": (314, 274),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
}
# These are allowed only where the first argument is 0, which means the caller or its own group.
_ON_SELF: _Calls = {"prlimit64": (302, 261)}
_SIGNALS: _Calls = {
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "pidfd_open": (434, 434),
}

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_LOAD = 0x20
_JUMP_IF_EQUAL = 0x15
_JUMP_IF_AT_LEAST = 0x35
_RETURN = 0x06
_NUMBER = 0
_ARCHITECTURE = 4
_FIRST_ARGUMENT = 16
# An instruction is (operation, how far to jump if true, how far if false, operand).
_ALLOW = (_RETURN, 0, 0, 0x7FFF0000)
_IGNORE = (_RETURN, 0, 0, 0x50000)
_REFUSE = (_RETURN, 0, 0, 0x50000 | errno.EPERM)
_X32_CALLS = 0x40000000
_SET_SECCOMP = 22
_MODE_FILTER = 2


def compile_filter(*, block_signals: bool, has_own_machine: bool = False) -> bytes | None:
    """Build the seccomp BPF program for `enforce`, or return None on an unsupported system.

    A guest with namespaces of its own may use sockets, signals, process groups and file modes.
    """
    if not IS_LINUX or platform.machine() not in _ARCHITECTURES:
        return None
    column, architecture = _ARCHITECTURES[platform.machine()]
    # Calls of another architecture or of x32 are refused, since their numbers differ.
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_JUMP_IF_EQUAL, 1, 0, architecture), _REFUSE]
    program += [(_LOAD, 0, 0, _NUMBER), (_JUMP_IF_AT_LEAST, 0, 1, _X32_CALLS), _REFUSE]
    on_self = _ON_SELF | (_SIGNALS if block_signals else {})
    allow_if_zero = [(_LOAD, 0, 0, _FIRST_ARGUMENT), (_JUMP_IF_EQUAL, 0, 1, 0), _ALLOW, _REFUSE]
    rules = [(_REFUSED, [_REFUSE]), (_SOCKETS, [_REFUSE])]
    rules += [(_IGNORED, [_IGNORE]), (on_self, allow_if_zero)]
    for calls, action in rules[:1] if has_own_machine else rules:
        numbers = [number for pair in calls.values() if (number := pair[column]) is not None]
        # A match jumps to the action that follows the group; the last miss jumps over it.
        for remaining, number in zip(reversed(range(len(numbers))), numbers, strict=True):
            program.append((_JUMP_IF_EQUAL, remaining, 0 if remaining else len(action), number))
        program += action
    program.append(_ALLOW)
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def enforce(program: bytes) -> None:
    """Install the filter. A failure is ignored, since a probe later reports what is in force."""
    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    libc.prctl(_SET_SECCOMP, _MODE_FILTER, header, 0, 0)
