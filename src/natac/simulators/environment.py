"""Making an environment, and what natac asks of one."""

import reprlib
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from natac.errors import NatacError, SimulatorError, warn
from natac.simulators import mujoco_hooks

EnvSource = str | Callable[..., gym.Env]


def open_env(source: EnvSource, kwargs: Mapping[str, Any] | None = None) -> gym.Env:
    if isinstance(source, gym.Env) or not (isinstance(source, str) or callable(source)):
        raise NatacError("Pass the environment's id, or a function that makes it: lambda: MyEnv().")
    if isinstance(source, str):
        return _make_by_name(source, kwargs or {})
    with blame_simulator():
        env = source(**kwargs or {})
    if not isinstance(env, gym.Env):
        raise NatacError(f"The factory returned a {type(env).__name__}: return a gymnasium.Env.")
    return env


def env_factory(
    source: EnvSource, kwargs: Mapping[str, Any], first: gym.Env
) -> Callable[[], gym.Env]:
    """A function that makes more copies like `first`, in any process."""
    if not isinstance(source, str):
        return partial(_make_copy, source, kwargs)
    assert first.unwrapped.spec is not None
    return partial(_make_copy, partial(gym.make, gym.spec(first.unwrapped.spec.id)), kwargs)


def _make_copy(make: Callable[..., gym.Env], kwargs: Mapping[str, Any]) -> gym.Env:
    """MuJoCo would repeat its warnings about a model for every copy."""
    with blame_simulator(), mujoco_hooks.without_warnings():
        return make(**deepcopy(kwargs))


def close_env(env: gym.Env) -> None:
    try:
        env.close()
    except Exception as error:
        warn(f"The environment raised {type(error).__name__} as it was closed: {error}")


def _make_by_name(name: str, kwargs: Mapping[str, Any]) -> gym.Env:
    if ":" in name and str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        return gym.make(name, **kwargs)
    except gym.error.DependencyNotInstalled as error:
        raise NatacError(f"{name} needs another package: {error}") from error
    except (gym.error.Error, ImportError, TypeError) as error:
        cause = " ".join(str(error).split()).rstrip(".?")
        raise NatacError(
            f"Can't make {name} ({cause}): check its id and arguments; your own is module:Id."
        ) from error
    except Exception as error:
        raise _as_simulator_error(error) from error


def check_separate(copies: Sequence[gym.Env]) -> None:
    if len({id(env.unwrapped) for env in copies}) < len(copies):
        raise NatacError(
            "The factory returns the same environment twice, so its copies would step each "
            "other: make a new one inside it, as in lambda: MyEnv(), or use envs=1."
        )


def as_reward(reward: Any) -> float:
    """An array of one number will do, since a formula on a Box action gives one."""
    if isinstance(reward, float | int | np.number):
        return float(reward)
    try:
        return float(np.asarray(reward).item())
    except (ValueError, TypeError):
        raise SimulatorError(
            f"The environment's reward is {reprlib.repr(reward)}: return one number."
        ) from None


def time_limit(env: gym.Env) -> int | None:
    layer = env
    while isinstance(layer, gym.Wrapper):
        if isinstance(layer, gym.wrappers.TimeLimit):
            return layer._max_episode_steps  # Without an id there is no spec to hold it.
        layer = layer.env
    return env.spec.max_episode_steps if env.spec else None


@contextmanager
def blame_simulator() -> Iterator[None]:
    """Report an environment's own error in a form that can cross between processes."""
    try:
        yield
    except NatacError:
        raise
    except Exception as error:
        raise _as_simulator_error(error) from error


def _as_simulator_error(error: Exception) -> SimulatorError:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return SimulatorError(
        f"The environment raised {type(error).__name__}: {error} "
        f"({frame.filename}, line {frame.lineno}, in {frame.name}).",
        "".join(traceback.format_exception(error)),
    )
