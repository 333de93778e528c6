"""Draws video frames for the built-in environments. Only rendering needs pygame installed."""

from typing import Any

import numpy as np

Colour = tuple[int, int, int]


class Canvas:
    """Draws text, boxes and lines on one frame, which `pixels` returns as an RGB array."""

    def __init__(self, width: int, height: int, background: Colour) -> None:
        import pygame

        pygame.font.init()
        self._pygame = pygame
        self._font = pygame.font.Font(None, 28)
        self._surface = pygame.Surface((width, height))
        self._surface.fill(background)

    def write(self, text: str, x: int, y: int, colour: Colour = (240, 240, 240)) -> None:
        self._surface.blit(self._font.render(text, True, colour), (x, y))

    def box(self, x: int, y: int, width: int, height: int, colour: Colour) -> None:
        self._pygame.draw.rect(self._surface, colour, (x, y, width, height), border_radius=5)

    def line(self, xs: Any, ys: Any, colour: Colour) -> None:
        if len(xs) > 1:
            self._pygame.draw.lines(self._surface, colour, False, np.stack([xs, ys], 1).tolist(), 2)

    def pixels(self) -> Any:
        return self._pygame.surfarray.array3d(self._surface).transpose(1, 0, 2)
