"""Runs a command, and samples where its compiled code is. Docker does not let perf do that.

It stops each busy process for a moment, reads its program counter from /proc, and has addr2line
name the place. Optimised code keeps no chain of frames, so a sample in a library is charged to the
first return address on the stack that leads into the repository. Now and then that is a stale one.

    python sample_native.py OUTPUT REPOSITORY TEMPORARY_FOLDER COMMAND...

OUTPUT gets lines in py-spy's raw format. Only processes that load a file from one of the two
folders are kept, which leaves out compilers and shells.
"""

from __future__ import annotations

import collections
import contextlib
import mmap
import os
import platform
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

_INTERVAL_SECONDS = 0.002
_SAMPLES_BETWEEN_SEARCHES = 10
_TRIES_TO_SEE_IT_STOPPED = 200
_LOADED_SEGMENT = 1
_STACK_BYTES = 16384
_MAX_CALLERS = 16
_GO_MARK = b"\xff Go buildinf:"


class Mapping(NamedTuple):
    """Says which part of a file a process has at some addresses."""

    start: int
    end: int
    offset: int
    path: str


class Place(NamedTuple):
    """Locates an instruction in a program or a library."""

    path: str
    offset: int


class Sampler:
    """Counts samples by the instruction that ran and its likely callers."""

    def __init__(self, folders: tuple[str, ...]) -> None:
        """The repository's own programs and libraries are in `folders`."""
        self._folders = folders
        self.counts: collections.Counter[tuple[Place, ...]] = collections.Counter()
        self.files: dict[str, BinaryIO] = {}  # They are kept open, since Go deletes its programs.

    def sample(self, pid: int) -> None:
        """Takes one sample of each of a process's running threads."""
        running = [each for each in Path(f"/proc/{pid}/task").iterdir() if _status(each)[0] == "R"]
        if not running:
            return
        os.kill(pid, signal.SIGSTOP)
        try:
            threads = [_addresses_of(thread) for thread in running]
        finally:
            os.kill(pid, signal.SIGCONT)
        mappings = [each for each in _code_mappings(pid) if each.path.startswith(self._folders)]
        for addresses in filter(None, threads) if mappings else ():
            running_at = list(self._places(addresses[:1], mappings))
            returns = filter(self._follows_call, self._places(addresses[1:], mappings))
            # One byte back from where it returns is within the call, and so on its line.
            callers = [each._replace(offset=each.offset - 1) for each in returns]
            self.counts[(*running_at, *callers[:_MAX_CALLERS])] += 1

    def _places(self, addresses: list[int], mappings: list[Mapping]) -> Iterator[Place]:
        for address in addresses:
            for mapping in mappings:
                if mapping.start <= address < mapping.end:
                    if mapping.path not in self.files:
                        self.files[mapping.path] = Path(mapping.path).open("rb")  # noqa: SIM115
                    yield Place(mapping.path, address - mapping.start + mapping.offset)

    def _follows_call(self, place: Place) -> bool:
        """Tells a return address from a pointer to a function, by x86's opcodes for a call."""
        if platform.machine() != "x86_64":
            return True
        code = os.pread(self.files[place.path].fileno(), 7, max(place.offset - 7, 0))
        return code[2:3] == b"\xe8" or b"\xff" in code[:2] + code[4:6]


def _status(folder: Path) -> list[str]:
    """Returns the fields of a process's or a thread's `stat`, from its state on."""
    return (folder / "stat").read_text(errors="replace").rpartition(")")[2].split()


def _addresses_of(thread: Path) -> list[int]:
    """Returns a stopping thread's program counter, and then the words at the top of its stack."""
    for _ in range(_TRIES_TO_SEE_IT_STOPPED):
        fields = (thread / "syscall").read_text().split()
        if fields[0].isdigit():  # It is in a system call, and may only be waiting for a lock.
            break
        if fields[0] != "running":
            with (thread / "mem").open("rb", buffering=0) as memory:
                stack = os.pread(memory.fileno(), _STACK_BYTES, int(fields[-2], 16))
            return [int(fields[-1], 16), *struct.unpack_from(f"={len(stack) // 8}Q", stack)]
        time.sleep(0)
    return []


def _code_mappings(pid: int) -> Iterator[Mapping]:
    for line in Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines():
        span, permissions, offset, _, _, *path = line.split(maxsplit=5)
        if "x" in permissions and path and path[0].startswith("/"):
            start, end = span.split("-")
            yield Mapping(int(start, 16), int(end, 16), int(offset, 16), path[0])


def _others_in_session() -> Iterator[int]:
    for folder in Path("/proc").iterdir():
        with contextlib.suppress(OSError, ValueError):
            pid = int(folder.name)
            if pid != os.getpid() and os.getsid(pid) == os.getsid(0):
                yield pid


def _watch(sampler: Sampler, command: list[str]) -> None:
    process = subprocess.Popen(command)
    while process.poll() is None:
        pids = list(_others_in_session())
        for _ in range(_SAMPLES_BETWEEN_SEARCHES):
            time.sleep(_INTERVAL_SECONDS)
            for pid in pids:
                with contextlib.suppress(OSError):  # It may have ended.
                    sampler.sample(pid)


def _in_symbols(file: BinaryIO, offsets: list[int]) -> list[int]:
    """Turns offsets in a 64-bit ELF file into the addresses that its symbols use."""
    table, entry_size, entries = struct.unpack_from("=32xQ14xHH", file.read(64))
    segments = []
    for number in range(entries):
        file.seek(table + number * entry_size)
        kind, start, address, size = struct.unpack("=I4xQQ8xQ", file.read(40))
        if kind == _LOADED_SEGMENT:
            segments.append((range(start, start + size), address - start))
    return [each + sum(shift for span, shift in segments if each in span) for each in offsets]


def _stacks(file: BinaryIO, offsets: list[int]) -> list[str]:
    """Names the place of each offset, as a stack whose outermost function comes first."""
    path = f"/proc/self/fd/{file.fileno()}"
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        is_go = content.find(_GO_MARK) >= 0
    # Only Go's own tool reads the lines of what `go test` builds.
    go = ["go", "tool", "addr2line", path]
    binutils = ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", "-e", path]
    answer = subprocess.run(
        go if is_go else binutils,
        input="".join(f"{address:#x}\n" for address in _in_symbols(file, offsets)),
        capture_output=True,
        errors="replace",
        pass_fds=[file.fileno()],
    )
    text = answer.stdout.replace(";", ",")
    if is_go:
        lines = text.splitlines()
        return [_stack(lines[first : first + 2]) for first in range(0, len(lines), 2)]
    return [_stack(block.splitlines()[1:]) for block in f"\n{text}".split("\n0x")[1:]]


def _stack(lines: list[str]) -> str:
    """Joins pairs of lines, each of a function and its place, the innermost first."""
    places = [line.partition(" (discriminator")[0].replace(":?", ":0") for line in lines[1::2]]
    frames = [f"{function} ({place})" for function, place in zip(lines[::2], places)]
    return ";".join(reversed(frames))


def _named(sampler: Sampler) -> dict[Place, str]:
    """Returns the stack of inlined functions at each place."""
    offsets = collections.defaultdict(set)
    for places in sampler.counts:
        for path, offset in places:
            offsets[path].add(offset)
    names = {}
    for path in offsets:
        ordered = sorted(offsets[path])
        for offset, stack in zip(ordered, _stacks(sampler.files[path], ordered)):
            names[Place(path, offset)] = stack
    return names


def main(output: str, repository: str, temporary: str, *command: str) -> None:
    """Runs the command, and writes its samples."""
    sampler = Sampler((f"{repository}/", f"{temporary}/"))
    _watch(sampler, list(command))
    names = _named(sampler)
    lines = []
    for places, count in sampler.counts.items():
        stacks = [names[place] for place in places if place in names]
        own = [stack for stack in stacks if f" ({repository}/" in stack]
        lines.append(f"process 0;{next(iter(own or stacks), '')} {count}\n")
    Path(output).write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
