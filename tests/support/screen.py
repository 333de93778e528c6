"""Reads the text on a running app's screen, for tests to check or wait for."""

import asyncio

import pytest


def screen_text(app):
    return "\n".join(strip.text.rstrip() for strip in app.screen._compositor.render_strips())


async def shown(app, words, seconds=60, read=screen_text):
    """Waits until the words are on screen, and returns the screen's text. Fails on a timeout."""
    try:
        async with asyncio.timeout(seconds):
            while words not in read(app):
                await asyncio.sleep(0.05)
    except TimeoutError:
        pytest.fail(f"{words!r} is not in:\n{screen_text(app)}")
    return screen_text(app)
