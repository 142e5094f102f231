"""Making an environment, and what natac asks of one."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from natac.errors import NatacError, SimulatorError
from natac.online import mujoco_hooks

EnvSource = str | Callable[..., gym.Env]
MaskReader = Callable[[dict[str, Any]], Any]


def env_factory(
    source: EnvSource, kwargs: Mapping[str, Any] | None = None
) -> tuple[Callable[[], gym.Env], gym.Env]:
    """A function that makes the environment in any process, and a first copy to look at."""
    kwargs = kwargs or {}
    if isinstance(source, gym.Env) or not (isinstance(source, str) or callable(source)):
        raise NatacError("Pass the environment's id, or a function that makes it: lambda: MyEnv().")
    if isinstance(source, str):
        env = _make_by_name(source, kwargs)
        assert env.unwrapped.spec is not None
        # The spec travels, so an id that the user's script registered works in a worker too.
        return partial(_make_copy, gym.spec(env.unwrapped.spec.id), kwargs), env
    with blame_simulator():
        env = source(**kwargs)
    if not isinstance(env, gym.Env):
        raise NatacError(f"The factory returned a {type(env).__name__}: return a gymnasium.Env.")
    return partial(source, **kwargs), env


def _make_copy(spec: EnvSpec, kwargs: Mapping[str, Any]) -> gym.Env:
    """MuJoCo would repeat its warnings about a model for every copy."""
    with mujoco_hooks.without_warnings():
        return gym.make(spec, **kwargs)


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


def mask_reader(env: gym.Env, info: dict[str, Any]) -> MaskReader | None:
    """How to get this environment's action mask from a step's info, if it has one."""
    if "action_mask" in info:
        return lambda info: info["action_mask"]
    if env.has_wrapper_attr("action_masks"):
        method = env.get_wrapper_attr("action_masks")
        return lambda _: method()
    return None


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
