"""A `VectorEnv` with its autoreset mode out of the way."""

import warnings
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from natac.errors import SimulatorError, warn
from natac.policies import masks
from natac.policies.actions import Actions
from natac.simulators.environment import with_cost_in_info
from natac.simulators.mask_sources import batch_mask_reader, from_info, from_observation
from natac.simulators.objects import LentBatch
from natac.simulators.tracking import info_of, last_info
from natac.spaces import leaves, nest

FINAL_KEYS = ("final_obs", "final_observation")
DECLARE = 'set its metadata["autoreset_mode"] to the AutoresetMode that it has'


class Observed(NamedTuple):
    """Every array starts with the environment."""

    leaves: list[np.ndarray]
    mask: np.ndarray
    """No columns if there is none."""

    def where(self, rows: np.ndarray, other: "Observed") -> "Observed":
        """These, with `other`'s in the given rows."""
        merged = Observed([leaf.copy() for leaf in self.leaves], self.mask.copy())
        for ours, theirs in zip((*merged[0], merged[1]), (*other[0], other[1]), strict=True):
            ours[rows] = theirs[rows]
        return merged


class Stepped(NamedTuple):
    after: Observed
    """Where the step really led, even if a reset followed."""
    rewards: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    info: dict[str, Any]


class Vector:
    """`reset`, then look at `seen` and `step`."""

    def __init__(self, env: VectorEnv) -> None:
        self.env, self.size = env, env.num_envs
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self._leaves = list(leaves(self.observation_space, "observation"))
        # Gymnasium's own write their mode into metadata that others share, so the attribute rules.
        declared = getattr(env.unwrapped, "autoreset_mode", None)
        declared = declared or env.metadata.get("autoreset_mode")
        self._mode = declared and AutoresetMode(declared)

    def reset(self, seed: int) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "EnvPool seeds are fixed")  # `Recipe` has given one.
            # Some add each environment's number to it, and keep it in 32 bits with a sign.
            observations, info = self.env.reset(seed=seed % (2**31 - self.size))
        self.read_mask = batch_mask_reader(self.env, info)
        self.resetting = np.zeros(self.size, bool)
        self.seen = self._read(observations, info)

    def nested(self, seen: Observed) -> Any:
        return nest(self.observation_space, iter(seen.leaves))

    def step(self, actions: Any) -> Stepped:
        observations, *outcome, info = with_cost_in_info(self.env.step(actions))
        rewards, terminated, truncated = map(self._one_each, outcome, (float, bool, bool))
        ended, real = terminated | truncated, ~self.resetting
        if not self._mode:
            self._find_mode(info, rewards, ended)
        over = self._mode is not AutoresetMode.SAME_STEP and terminated.all()
        before = self.seen
        after = self.seen = self._read(observations, info, with_mask=not over)
        if self._mode is AutoresetMode.SAME_STEP:
            after = self._with_final(after, info, ended, terminated)
            _check_not_overwritten(before, after, self.seen, ended & ~terminated)
        elif self._mode is AutoresetMode.DISABLED:
            self.reset_only(ended)
        else:
            self.resetting = ended & real
        return Stepped(after, np.where(real, rewards, 0), terminated & real, ended & real, info)

    def _one_each(self, values: Any, kind: type) -> np.ndarray:
        if np.size(values) != self.size:
            raise SimulatorError(
                f"A step gave rewards or flags of shape {np.shape(values)}: "
                f"give one for each of the {self.size} environments."
            )
        return np.array(values, kind).ravel()

    def _find_mode(self, info: dict[str, Any], rewards: np.ndarray, ended: np.ndarray) -> None:
        """One that names no mode has Gymnasium's default, unless it shows another."""
        if any(key in info for key in FINAL_KEYS):
            self._mode = AutoresetMode.SAME_STEP
        elif self.resetting.any():
            if rewards[self.resetting].any() or ended[self.resetting].any():
                raise SimulatorError(
                    f"The VectorEnv's step after an episode's end is no reset: {DECLARE}."
                )
            warn(f"The VectorEnv is taken to reset in the step after an end: if not, {DECLARE}.")
            self._mode = AutoresetMode.NEXT_STEP

    def _read(self, observations: Any, info: dict[str, Any], with_mask: bool = True) -> Observed:
        arrays = [np.array(leaf.pick(observations)) for leaf in self._leaves]
        if not self.read_mask:
            return Observed(arrays, np.zeros((self.size, 0), bool))
        mask = self.read_mask(observations, info) if with_mask else None
        return Observed(arrays, masks.flatten(self.action_space, mask, self.size))

    def _with_final(
        self, fresh: Observed, info: dict[str, Any], ended: np.ndarray, terminated: np.ndarray
    ) -> Observed:
        finals = next((info[key] for key in FINAL_KEYS if key in info), None)
        if finals is None:
            if (ended & ~terminated).any():
                raise SimulatorError(
                    "The VectorEnv resets in the step that ends an episode, so a time limit hides "
                    'the last observation: give it in info["final_obs"].'
                )
            return fresh
        after = Observed([array.copy() for array in fresh.leaves], fresh.mask | ended[:, None])
        for row in np.flatnonzero(ended):
            for leaf, array in zip(self._leaves, after.leaves, strict=True):
                stacked = leaf.path and not isinstance(finals, np.ndarray | list)
                array[row] = leaf.pick(finals)[row] if stacked else leaf.pick(finals[row])
        if self.read_mask is from_observation or masks.KEY in info.get("final_info", ()):
            read = from_observation if self.read_mask is from_observation else from_info
            final = read(self.nested(after), info.get("final_info", {}))
            after.mask[ended] = masks.flatten(self.action_space, final, self.size)[ended]
        return after

    def reset_only(self, ended: np.ndarray) -> None:
        if not ended.any():
            return
        fresh = self._read(*self.env.reset(options={"reset_mask": ended.copy()}))
        pairs = zip(fresh.leaves, self.seen.leaves, strict=True)
        if not all(np.array_equal(new[~ended], old[~ended]) for new, old in pairs):
            raise SimulatorError(
                "The VectorEnv has no autoreset, and its reset changed environments outside "
                'options["reset_mask"]: reset only those, or use another AutoresetMode.'
            )
        self.seen, self.resetting = self.seen.where(ended, fresh), self.resetting & ~ended


def holds_copies(env: VectorEnv) -> bool:
    """Whether it only loops over plain environments, so that its steps are no cheaper."""
    return isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)


def resets_singly(env: VectorEnv) -> bool:
    """A wrapper may forget its state for all environments at any reset."""
    while isinstance(env, LentBatch):
        env = env.env
    return env is env.unwrapped and holds_copies(env)


def _check_not_overwritten(
    before: Observed, final: Observed, fresh: Observed, cut: np.ndarray
) -> None:
    """Gymnasium's own batches do not copy the last observation before they reset."""
    for old, last, new in zip(before.leaves, final.leaves, fresh.leaves, strict=True):
        moved_to_the_start = (last[cut] == new[cut]).all() and (last[cut] != old[cut]).any()
        if last.dtype.kind == "f" and moved_to_the_start:
            warn(
                "An episode's last observation equals the next one's first: if the environment "
                "reuses its observation array, return a copy, or time limits are valued wrongly."
            )


class FirstOfBatch(gym.Env):
    """A batch's first environment as a plain one. The others get any action that is open."""

    def __init__(self, env: VectorEnv) -> None:
        self.vector = Vector(env)
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        spec = getattr(env.spec, "config", env.spec)  # EnvPool's is a level down.
        limit = getattr(spec, "max_episode_steps", None)
        self.spec = EnvSpec("Batch", max_episode_steps=limit if limit != 2**31 - 1 else None)
        self._actions = Actions(self.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.vector.reset(seed or 0)
        return self._first(self.vector.seen)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        plain = self._actions.plain(self.vector.seen.mask)
        everyone = self._actions.stacked(plain.mode())
        for leaf in self._actions.leaves:
            leaf.pick(everyone)[0] = leaf.pick(action)
        step = self.vector.step(everyone)
        observation, info = self._first(step.after)
        terminated = bool(step.terminated[0])
        own = last_info(step.info, 0) if step.ended[0] else info_of(step.info, 0)
        info = {key: value for key, value in own.items() if key != masks.KEY} | info
        return observation, step.rewards[0], terminated, bool(step.ended[0]) > terminated, info

    def _first(self, seen: Observed) -> tuple[Any, dict[str, Any]]:
        observation = nest(self.observation_space, (array[0] for array in seen.leaves))
        in_info = seen.mask.size and self.vector.read_mask is not from_observation
        return observation, {masks.KEY: seen.mask[0]} if in_info else {}

    def close(self) -> None:
        self.vector.env.close()
