"""What natac asks of an environment, and how it reports one's faults."""

import random
import reprlib
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import gymnasium as gym
import numpy as np

from natac.errors import NatacError, SimulatorError, warn

UNSEEDED = (
    "The environment does not repeat from a seed, so the same --seed may give another policy: "
    "have reset call super().reset(seed=seed), and draw from self.np_random."
)


@contextmanager
def noting_global_draws() -> Iterator[None]:
    """Copies would share Python's or NumPy's global generator, which no seed of theirs sets."""

    def states() -> tuple[Any, ...]:
        key, position = cast(Any, np.random.get_state())[1:3]  # noqa: NPY002
        return random.getstate(), key.tobytes(), position

    before = states()
    yield
    if states() != before:
        warn(UNSEEDED)


def close_env(env: gym.Env | gym.vector.VectorEnv) -> None:
    try:
        env.close()
    except Exception as error:
        warn(f"The environment raised {type(error).__name__} as it was closed: {error}")


def check_separate(copies: Sequence[gym.Env]) -> None:
    if len({id(env.unwrapped) for env in copies}) < len(copies):
        raise NatacError(
            "The factory returns the same environment twice, so its copies would step each "
            "other: make a new one inside it, as in lambda: MyEnv(), or use envs=1."
        )


def with_cost_in_info(outcome: Any) -> Any:
    """A step's five values. Safety-Gymnasium's has a sixth, its cost, after the reward."""
    if len(outcome) != 6:
        return outcome
    observation, reward, cost, terminated, truncated, info = outcome
    return observation, reward, terminated, truncated, {**info, "cost": cost}


class CostInInfo(gym.Wrapper):
    def step(self, action: Any) -> Any:
        return with_cost_in_info(self.env.step(action))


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


def running_normaliser(layer: Any) -> str | None:
    """The name of any wrapper that is like Gymnasium's NormalizeObservation or NormalizeReward."""
    own = getattr(layer, "__dict__", {})
    if own.keys() & {"obs_rms", "return_rms"} and getattr(layer, "update_running_mean", True):
        return type(layer).__name__
    if isinstance(layer, gym.Wrapper | gym.vector.VectorWrapper):
        return running_normaliser(layer.env)
    if isinstance(layer, gym.vector.SyncVectorEnv):
        return running_normaliser(layer.envs[0])
    if isinstance(layer, gym.vector.AsyncVectorEnv):
        for name, wrapper in (
            ("obs_rms", "NormalizeObservation"),
            ("return_rms", "NormalizeReward"),
        ):
            if layer.call("has_wrapper_attr", name)[0]:
                return wrapper
    return None


def reward_threshold(env: gym.Env) -> float | None:
    """The return that counts as solved, if the task says, and is the one that was registered."""
    ours = getattr(env.unwrapped, "spec", None)
    registered = ours and gym.registry.get(ours.id)
    if not (ours and registered) or registered.reward_threshold is None:
        return None
    arguments = ours.kwargs.items()
    is_changed = any(repr(value) != repr(registered.kwargs.get(key)) for key, value in arguments)
    if is_changed or time_limit(env) != registered.max_episode_steps:
        return None
    return float(registered.reward_threshold)


@contextmanager
def blame_simulator(culprit: str = "environment") -> Iterator[None]:
    """Report an environment's own error in a form that can cross between processes."""
    try:
        yield
    except NatacError:
        raise
    except Exception as error:
        raise _as_simulator_error(error, culprit) from error


def _as_simulator_error(error: Exception, culprit: str) -> SimulatorError:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return SimulatorError(
        f"The {culprit} raised {type(error).__name__}: {error} "
        f"({frame.filename}, line {frame.lineno}, in {frame.name}).",
        "".join(traceback.format_exception(error)),
    )
