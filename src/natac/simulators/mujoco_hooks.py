"""MuJoCo's process-wide callbacks, switched off for a while. Other simulators are not touched."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path


@contextmanager
def without_warnings() -> Iterator[None]:
    if not (mujoco := sys.modules.get("mujoco")):
        yield
        return
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)


@contextmanager
def without_profiler() -> Iterator[None]:
    """The bindings read the clock around every stage of a step, which is a seventh of Hopper's
    time. A timer that the user set stays."""
    mujoco = sys.modules.get("mujoco")
    if not mujoco or mujoco.get_mjcb_time():
        yield
        return
    timer = _timer(mujoco.__path__[0])
    default, timer.value = timer.value, None
    try:
        yield
    finally:
        timer.value = timer.value or default


@cache
def _timer(package: str) -> ctypes.c_void_p:
    """The C library's own `mjcb_time`: `set_mjcb_time(None)` would only put the default back."""
    for library in Path(package).glob("libmujoco*"):
        return ctypes.c_void_p.in_dll(ctypes.CDLL(str(library)), "mjcb_time")
    return ctypes.c_void_p()
