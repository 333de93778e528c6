"""Records an episode as an MP4, a picture as a PNG, or either as small frames for a terminal."""

import base64
import math
import struct
import tempfile
import zlib
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rsi_sandbox.worker.common.errors import ProgramFailure, summarise
from rsi_sandbox.worker.evaluators import graphics

Pixels = NDArray[np.uint8]
_MAX_FRAMES = 3000
_MAX_RATE = 60  # Screens show no more, and MuJoCo draws slowly without a GPU.
_MAX_SMALL_FRAMES = 400
_SMALL_SIDE = 300
_SMALL_RATE = 20
_HEADER = struct.Struct("<HHf")


class _VideoWriter:
    """Sends frames straight to the MP4 encoder, since a long episode would not fit in memory."""

    def __init__(self, rate: float) -> None:
        self.stride = math.ceil(rate / _MAX_RATE)
        self._rate = rate / self.stride
        self._folder = tempfile.TemporaryDirectory()
        self._path = Path(self._folder.name, "episode.mp4")
        self._encoder: Any = None

    def write(self, frame: Pixels) -> None:
        if self._encoder is None:
            import imageio_ffmpeg

            self._encoder = imageio_ffmpeg.write_frames(
                str(self._path),
                (frame.shape[1], frame.shape[0]),
                fps=self._rate,
                macro_block_size=2,
                ffmpeg_log_level="error",
                output_params=["-preset", "veryfast", "-threads", "1"],
            )
            self._encoder.send(None)
        self._encoder.send(frame)

    def finish(self) -> bytes:
        with self._folder:
            if self._encoder:
                self._encoder.close()
            return self._path.read_bytes() if self._path.exists() else b""


class _SmallFrameWriter:
    def __init__(self, rate: float) -> None:
        self.stride = math.ceil(rate / _SMALL_RATE)
        self._rate = rate / self.stride
        self._frames = list[Pixels]()

    def write(self, frame: Pixels) -> None:
        step = math.ceil(max(frame.shape[:2]) / _SMALL_SIDE)
        self._frames.append(frame[::step, ::step, :3].copy())

    def finish(self) -> bytes:
        if not self._frames:
            return b""
        height, width, _ = self._frames[0].shape
        pixels = zlib.compress(np.stack(self._frames).tobytes(), 1)
        return _HEADER.pack(height, width, self._rate) + pixels


def unpack(recording: bytes) -> tuple[Pixels, float]:
    """Decode small frames to a (frame, row, column, colour) array and the frames per second."""
    limit = _MAX_SMALL_FRAMES * _SMALL_SIDE**2 * 3
    try:
        height, width, rate = _HEADER.unpack_from(recording)
        pixels = zlib.decompressobj().decompress(recording[_HEADER.size :], limit)
    except (struct.error, zlib.error) as error:
        raise ValueError(str(error)) from None
    if not (pixels and 0 < rate <= _SMALL_RATE):
        raise ValueError("there are none")
    return np.frombuffer(pixels, np.uint8).reshape(-1, height, width, 3), rate


class Recorder(gym.Wrapper[Any, Any, Any, Any]):
    """Wraps an environment to capture its frames. `finish` returns the recording in base64."""

    def __init__(self, env: gym.Env[Any, Any], kind: str) -> None:
        super().__init__(env)
        rate = env.metadata.get("render_fps") or 30
        self._writer = _VideoWriter(rate) if kind == "file" else _SmallFrameWriter(rate)
        limit = _MAX_FRAMES if kind == "file" else _MAX_SMALL_FRAMES * self._writer.stride
        self._steps = iter(range(min(env.metadata.get("max_frames", limit), limit)))
        self._error = ""

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(**arguments)
        self._capture()
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self._capture()
        return result

    def finish(self) -> str:
        data = self._writer.finish()
        if self._error:
            raise ProgramFailure("invalid", f"the environment cannot be filmed: {self._error}")
        return base64.b64encode(data).decode()

    def _capture(self) -> None:
        step = next(self._steps, None)
        if step is not None and step % self._writer.stride == 0 and not self._error:
            try:
                frame = self.env.render()
                if frame is None:
                    raise ValueError("it draws no rgb_array frames")
                self._writer.write(np.ascontiguousarray(frame, np.uint8))
            except NotImplementedError:
                self._error = "it has no render() method"
            except Exception as error:
                self._error = graphics.problem() or summarise(error)


def encode_picture(picture: Any, kind: str) -> str:
    """Encode one picture in base64: as a PNG if `kind` is "file", or else as a small frame."""
    pixels = np.asarray(picture, np.uint8)
    if kind == "file":
        return base64.b64encode(_png(pixels)).decode()
    writer = _SmallFrameWriter(1)
    writer.write(pixels)
    return base64.b64encode(writer.finish()).decode()


def _png(pixels: Pixels) -> bytes:
    height, width, _ = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row[:, :3].tobytes() for row in pixels))
    png = b"\x89PNG\r\n\x1a\n"
    for tag, data in ((b"IHDR", header), (b"IDAT", rows), (b"IEND", b"")):
        png += struct.pack(">I", len(data)) + tag + data + struct.pack(">I", zlib.crc32(tag + data))
    return png
