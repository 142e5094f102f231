"""Filming an episode."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import gymnasium as gym
import numpy as np

from natac.errors import NatacError, import_extra
from natac.runs.files import replacing
from natac.simulators.environment import blame_simulator


def check_renders(env: gym.Env) -> None:
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        raise NatacError("This environment does not render as rgb_array: leave out --video.")


@contextmanager
def recording(env: gym.Env, path: Path) -> Iterator[Callable[[], None]]:
    """Yields a function that adds the environment's present look as a frame."""
    check_renders(env)
    if env.render_mode != "rgb_array":
        raise NatacError('To be filmed, the environment needs render_mode="rgb_array".')
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise NatacError(f"Can't tell what to write to {path}: end it in .mp4 or .gif.")
    imageio = import_extra("imageio.v2", "video")
    rate = env.metadata.get("render_fps", 30)
    options = {"duration": 1000 / rate, "loop": 0}
    if path.suffix.lower() == ".mp4":
        import_extra("imageio_ffmpeg", "video")
        options = {"fps": rate, "macro_block_size": 2, "ffmpeg_log_level": "error"}
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")

    def add_frame() -> None:
        with blame_simulator():
            frame = np.asarray(env.render())
        writer.append_data(frame)

    with replacing(path) as partial:
        with imageio.get_writer(partial, **options) as writer:
            yield add_frame
        imageio.get_reader(partial).close()  # FFmpeg's failure to finish the file is not raised.
