"""Shows an image in the terminal. Each cell is a half block, so it holds two square pixels."""

import functools

import numpy as np
from numpy.typing import NDArray
from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip
from textual.widget import Widget

Pixels = NDArray[np.uint8]


class Picture(Widget):
    """Draws an RGB image in the centre of the widget, as large as fits."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__(id="picture")
        self._image: Pixels | None = None
        self._cells = np.zeros((0, 0), np.int64)

    def show(self, image: Pixels) -> None:
        self._image = image
        self.on_resize()

    def on_resize(self) -> None:
        if self._image is not None and self.size.area:
            # Coarser colours give longer runs of one style, which are much quicker to draw.
            pixels = scale_to_fit(self._image, self.size.width, 2 * self.size.height) & 0xF8 | 4
            colours = pixels @ (1 << 16, 1 << 8, 1)
            self._cells = colours[0::2] << 24 | colours[1::2]
            self.refresh()

    def render_line(self, y: int) -> Strip:
        height, width = self._cells.shape
        blank = self.rich_style
        y -= (self.size.height - height) // 2
        if not 0 <= y < height:
            return Strip.blank(self.size.width, blank)
        row = self._cells[y]
        starts = [0, *(np.flatnonzero(np.diff(row)) + 1).tolist()]
        runs = zip(starts, [*starts[1:], width], row[starts].tolist(), strict=True)
        margin = Segment(" " * ((self.size.width - width) // 2), blank)
        segments = (Segment("▀" * (end - start), _style(cell)) for start, end, cell in runs)
        return Strip([margin, *segments]).adjust_cell_length(self.size.width, blank)


@functools.lru_cache(maxsize=4096)
def _style(cell: int) -> Style:
    channels = cell.to_bytes(6)
    return Style.from_color(Color.from_rgb(*channels[:3]), Color.from_rgb(*channels[3:]))


def scale_to_fit(image: Pixels, width: int, height: int) -> NDArray[np.int64]:
    """Scales the image to fit, in an even number of rows. Averaging keeps thin lines visible."""
    scale = min(height / image.shape[0], width / image.shape[1])
    sizes = max(2, int(image.shape[0] * scale) // 2 * 2), max(1, int(image.shape[1] * scale))
    pixels = image.astype(np.int64)
    for axis, size in enumerate(sizes):
        edges = np.arange(size + 1) * image.shape[axis] // size
        counts = np.diff(edges).clip(1).reshape(-1, *[1] * (2 - axis))
        pixels = np.add.reduceat(pixels, edges[:-1], axis) // counts
    return pixels
