"""How a simulator is made: from a name, a function or an object, with arguments and wrappers."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from natac.errors import NatacError
from natac.simulators import mujoco_hooks, names
from natac.simulators.environment import blame_simulator
from natac.simulators.objects import is_functional, lender
from natac.simulators.team import Team, is_team
from natac.simulators.vector import FirstOfBatch

EnvSource = str | Callable[..., Any] | gym.Env | VectorEnv | Any
"""An id, module:name, a function that makes a simulator, or a simulator."""
Wrappers = str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | None


@dataclass(frozen=True)
class Recipe:
    """Its names are resolved, so it works in any process."""

    maker: Callable[..., Any]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    wrappers: Sequence[Callable[..., Any]] = ()
    name: str | None = None

    @classmethod
    def of(
        cls, source: EnvSource, kwargs: Mapping[str, Any] | None = None, wrappers: Wrappers = None
    ) -> "Recipe":
        found = [names.find_wrapper(name) for name in wrapper_names(wrappers)]
        if isinstance(source, str):
            return cls(names.find_maker(source), kwargs or {}, found, source)
        if is_simulator(source):
            if kwargs:
                raise NatacError("This environment is made already: leave out env_kwargs.")
            return cls(lender(source), {}, found)
        if not callable(source):
            raise NatacError(
                f"A {type(source).__name__} is no environment: pass an id, a gymnasium.Env, "
                "a VectorEnv, a ParallelEnv, a gymnax environment, or a function that makes one."
            )
        return cls(source, kwargs or {}, found)

    def seeded(self, seed: int) -> "Recipe":
        """EnvPool takes its seed when it is made, and ignores that of `reset`."""
        own = {"seed": seed % 2**30} if self.is_envpool else {}
        return replace(self, kwargs={**own, **self.kwargs})

    @property
    def is_envpool(self) -> bool:
        """Its makers hide `num_envs` and `seed` among their **kwargs."""
        return str(getattr(self.maker, "__module__", "")).startswith("envpool.")

    def make(self, copies: int = 1, insist: bool = False) -> Any:
        """An Env, a VectorEnv, or a gymnax environment with its parameters.

        A maker's `num_envs` is set to `copies` if it has no default of its own, or on `insist`.
        """
        kwargs = deepcopy(dict(self.kwargs))
        if (default := self._default_copies()) is not None and (insist or default == 1):
            kwargs.setdefault("num_envs", copies)
        with blame_simulator():
            made = self._checked(self._call_maker(kwargs), "factory")
            for wrapper in self.wrappers:
                made = (wrapper(made[0]), made[1]) if isinstance(made, tuple) else wrapper(made)
                made = self._checked(made, "wrapper")
            return Team(made) if is_team(made) else made

    def open(self) -> gym.Env:
        """To play one episode at a time, whatever kind it is."""
        return as_env(self.make())

    def open_another(self) -> gym.Env:
        """MuJoCo would repeat its warnings about a model for every copy."""
        with mujoco_hooks.without_warnings():
            return self.open()

    @property
    def leaves_copies_open(self) -> bool:
        return self._default_copies() == 1 and "num_envs" not in self.kwargs

    def _default_copies(self) -> int | None:
        if self.is_envpool:
            return 1
        try:
            default = inspect.signature(self.maker).parameters["num_envs"].default
        except (KeyError, ValueError):
            return None
        return default if isinstance(default, int) else 1

    def _call_maker(self, kwargs: dict[str, Any]) -> Any:
        try:
            return self.maker(**kwargs)
        except gym.error.DependencyNotInstalled as error:
            raise NatacError(f"{self.name or 'It'} needs another package: {error}") from error
        except (gym.error.Error, ImportError, TypeError) as error:
            if not self.name:
                raise
            cause = " ".join(str(error).split()).rstrip(".?")
            raise NatacError(
                f"Can't make {self.name} ({cause}): check its name and arguments."
            ) from error

    @staticmethod
    def _checked(made: Any, by: str) -> Any:
        if not is_simulator(made):
            raise NatacError(
                f"The {by} returned a {type(made).__name__}: return a gymnasium.Env, "
                "a VectorEnv, a ParallelEnv or a gymnax environment."
            )
        if isinstance(made, gym.Env | VectorEnv | tuple) or is_team(made):
            return made
        return made, getattr(made, "default_params", None)


def is_simulator(value: Any) -> bool:
    return isinstance(value, gym.Env | VectorEnv) or is_team(value) or is_functional(value)


def as_env(made: Any) -> gym.Env:
    if isinstance(made, VectorEnv):  # First, since EnvPool's are both.
        return FirstOfBatch(made)
    if isinstance(made, gym.Env):
        return made
    from natac.simulators.compiled.functional import Functional, OneByOne  # It loads JAX.

    return OneByOne(Functional(*made))


def wrapper_names(given: Wrappers) -> list[str]:
    if isinstance(given, str) or callable(given):
        given = [given]
    return [names.name_of(wrapper) for wrapper in given or ()]
