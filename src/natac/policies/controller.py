"""Players that no run holds: the user's own function, and random play. Both need a simulator."""

import inspect
import reprlib
from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from natac.errors import NatacError
from natac.policies.actions import Actions, BoxPart
from natac.policies.contract import Observed, Policy
from natac.policies.sampling import Distribution


class Certain(NamedTuple):
    """All the probability on one sample."""

    actions: Actions
    samples: np.ndarray

    def probabilities(self, greedy: bool = False) -> np.ndarray:
        choices = enumerate(self.actions.logit_blocks, self.actions.continuous)
        flags = [self.samples[:, [x]] == np.arange(y.stop - y.start) for x, y in choices]
        return np.hstack(flags, dtype=float)

    def sample(self, rng: np.random.Generator, greedy: bool = False) -> np.ndarray:
        return self.samples


class Uniform(NamedTuple):
    """Over the open choices, and between a Box's bounds. An entry that lacks one is normal."""

    actions: Actions
    mask: np.ndarray

    def probabilities(self, greedy: bool = False) -> np.ndarray:
        return self.actions.plain(self.mask).probabilities()

    def sample(self, rng: np.random.Generator, greedy: bool = False) -> np.ndarray:
        samples = self.actions.plain(self.mask).sample(rng)
        for part in (x for x in self.actions.parts if isinstance(x, BoxPart)):
            # Whole numbers are rounded, which would leave the two ends half a share each.
            reach = 1 + (part.low.dtype.kind != "f") * 0.5 / np.maximum(part.half_range, 0.5)
            drawn = rng.uniform(-reach, reach, (len(samples), len(reach)))
            samples[:, part.columns] = np.where(part.is_bounded, drawn, samples[:, part.columns])
        return samples


class Player(Policy):
    """It takes one observation at a time, as the simulator gives it."""

    actions: Actions

    def read(self, given: Any, mask: Any) -> Observed:
        mask = mask if self.actions.logits else None
        return Observed(given, self.actions.read_given_mask(mask, 1), single=True)

    def decode(self, samples: np.ndarray, single: bool) -> Any:
        return self.actions.each(samples)[0]

    def on_tables(self) -> Any:
        raise NatacError("A controller plays only in a simulator: give --env, or a run's folder.")

    def in_simulator(self, env: gym.Env) -> nullcontext[Policy]:
        self.actions = Actions(env.action_space)
        return nullcontext(self)


class RandomPlay(Player):
    def step(self, memory: Any, observations: Any, mask: np.ndarray) -> tuple[Distribution, Any]:
        return Uniform(self.actions, mask), None


class Controller(Player):
    """A function from an observation to an action. It gets the mask too, if it takes `mask`.

    One that keeps a state is a class, made anew for each episode, or has a `reset` method.
    """

    def __init__(self, own: Callable[..., Any], guard: Callable[[], Any]) -> None:
        """`guard` makes a context that reports the errors of the user's code."""
        self._own, self._guard = own, guard

    def decide(
        self, given: Any, mask: Any, memory: Any = None, episode_start: Any = None
    ) -> tuple[Distribution, Any, bool]:
        """The memory is the episode's own function."""
        return *self.step(memory or self._begin(), *self.read(given, mask)[:2]), True

    def _begin(self) -> Callable[[Any, Any], Any]:
        with self._guard():
            function: Any = self._own() if inspect.isclass(self._own) else self._own
            if hasattr(function, "reset"):
                function.reset()
            if "mask" in inspect.signature(function).parameters:
                return lambda observation, mask: function(observation, mask=mask)
        return lambda observation, _: function(observation)

    def step(self, memory: Any, observations: Any, mask: np.ndarray) -> tuple[Distribution, Any]:
        with self._guard():
            action = memory(deepcopy(observations), mask[0] if mask.size else None)
        chosen = Certain(self.actions, self._as_sample(action)[None])
        if mask.size and (chosen.probabilities() > mask).any():
            raise NatacError(
                f"The controller chose {reprlib.repr(action)}, which the mask rules out: give it "
                "an argument named mask, and choose among the open actions."
            )
        return chosen, memory

    def _as_sample(self, action: Any) -> np.ndarray:
        """An amount past a Box's bound is clipped later, as a policy's is."""
        actions = self.actions
        try:
            if all(np.size(leaf.pick(action)) == leaf.size for leaf in actions.leaves):
                sample = actions.sample_of(action)
                ones = Certain(actions, sample[None]).probabilities().sum() if actions.logits else 0
                if np.isfinite(sample).all() and ones == len(actions.logit_blocks):
                    return sample
        except (KeyError, IndexError, TypeError, ValueError):
            pass
        raise NatacError(
            f"The controller returned {reprlib.repr(action)}: return one action of {actions.space}."
        )
