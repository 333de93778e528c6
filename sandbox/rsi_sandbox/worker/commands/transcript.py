"""Collects what a command prints, from a pipe or a terminal, in a bounded amount of memory."""

import errno
import os
import termios
import tty
from collections.abc import Callable, Sequence

from rsi_sandbox.worker.commands.metric import as_shown, key_word, without_escapes

TERMINAL_VARIABLES = {"TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat", "GIT_PAGER": "cat"}
"""These ask for plain text on a terminal, and keep a pager from waiting for a key."""
_MAX_BYTES = 16 << 20  # Of more output than this, the end is kept, and the lines with a metric.
_BYTES_DROPPED_AT_ONCE = 1 << 20
_MAX_LINE_BYTES = 1 << 16
_TERMINAL_SIZE = (50, 250)  # It is wide, since progress bars cut off what does not fit.


class Transcript:
    """Reads from `reader` what a command writes to `writer`."""

    def __init__(
        self,
        metrics: Sequence[str],
        should_stop: Callable[[str], bool] | None,
        *,
        on_terminal: bool,
    ) -> None:
        """On a terminal, C, Perl and the like write each line at once, and so in its true order."""
        self._words = [key_word(name).encode() for name in metrics]
        self.asks_to_stop = False
        self._should_stop = should_stop
        self._unfinished_line = b""
        self._on_terminal = on_terminal
        self._early_lines = bytearray()
        self._end = bytearray()
        self.reader, self.writer = _open_terminal() if on_terminal else os.pipe()
        os.set_blocking(self.reader, False)

    def read(self) -> bool:
        """Takes what has been written. Returns False if there was nothing."""
        try:
            chunk = os.read(self.reader, 1 << 20)
        except OSError as error:
            # A terminal signals its end with an error, and not with an empty read.
            if error.errno in (errno.EAGAIN, errno.EIO):
                return False
            raise
        self._end += chunk
        if self._should_stop:
            lines, _, rest = (self._unfinished_line + chunk).rpartition(b"\n")
            self._unfinished_line = rest[-_MAX_LINE_BYTES:]
            self.asks_to_stop = self._should_stop(as_shown(lines.decode(errors="replace")))
        if len(self._end) > _MAX_BYTES + _BYTES_DROPPED_AT_ONCE:
            self._drop_early_output()
        return bool(chunk)

    def close(self) -> str:
        """Reads the rest, and returns the whole as plain text."""
        while self.read():
            pass
        os.close(self.reader)
        text = (self._early_lines + self._end).decode(errors="replace")
        return as_shown(text) if self._on_terminal else without_escapes(text)

    def _drop_early_output(self) -> None:
        most = len(self._end) - _MAX_BYTES
        cut = self._end.rfind(b"\n", 0, most) + 1 or most
        dropped = bytes(self._end[:cut])
        del self._end[:cut]
        words = [word for word in self._words if word in dropped]
        for line in dropped.split(b"\n") if words else ():
            if any(word in line for word in words):
                self._early_lines += line + b"\n"
        del self._early_lines[:-_MAX_BYTES]


def _open_terminal() -> tuple[int, int]:
    reader, writer = os.openpty()
    tty.setraw(writer)
    termios.tcsetwinsize(writer, _TERMINAL_SIZE)
    return reader, writer
