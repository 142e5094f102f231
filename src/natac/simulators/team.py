"""A PettingZoo `ParallelEnv`, seen as an environment in which the one shared policy takes turns."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from natac.errors import NatacError
from natac.policies import masks
from natac.policies.neural.team import AGENT, OBSERVATION, observed_mask
from natac.simulators.environment import as_reward

SUPPORTED = "natac takes a ParallelEnv whose possible_agents all have the same spaces"
MID_ROUND = "natac.mid_round"
"""In the `info` of a turn after which other agents have yet to act."""


def is_team(value: Any) -> bool:
    """By its classes' names, since PettingZoo need not be installed."""
    return any(x.__name__ in ("ParallelEnv", "AECEnv") for x in type(value).__mro__)


class Outcome(NamedTuple):
    """Of one agent's step."""

    observation: Any
    mask: Any
    reward: float
    terminated: bool
    truncated: bool
    info: Mapping[str, Any]


class Team(gym.Env):
    """`step` takes one agent's action, and the simulator moves once all have given theirs. Its
    reward, and each number in its `info`, is then the sum over the agents."""

    def __init__(self, env: Any, is_lent: bool = False) -> None:
        self.env, self._is_lent = env, is_lent
        self.names = _agents_of(env)
        own, self.action_space = (
            env.observation_space(self.names[0]),
            env.action_space(self.names[0]),
        )
        self.observation_space = spaces.Dict(
            [(AGENT, spaces.Discrete(len(self.names))), (OBSERVATION, own)]
        )
        self.metadata = getattr(env, "metadata", {})
        self.render_mode = getattr(env, "render_mode", None)
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self.present: dict[int, tuple[Any, Any]] = {}
        """The observation and the mask of each agent that is to act, by its number."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._actions: dict[int, Any] = {}
        self._departures: Counter[int] = Counter()
        observations, infos = self.env.reset(seed=seed)
        self._look(observations, infos, left=set())
        if not self.present:
            raise NatacError(
                "The team has no agents after a reset: list those that act in .agents."
            )
        self.is_masked = any(mask is not None for _, mask in self.present.values())
        return self._turn()

    def _look(self, observations: Any, infos: Any, left: set[Any]) -> None:
        staying = [name for name in self.env.agents if name not in left]
        for name in (x for x in staying if x not in self._numbers):
            raise NatacError(f"Agent {name!r} is not in possible_agents: {SUPPORTED}.")
        self.present = {self._numbers[x]: self._seen(x, observations, infos) for x in staying}

    def _seen(self, name: Any, observations: Any, infos: Any) -> tuple[Any, Any]:
        mask = infos.get(name, {}).get(masks.KEY, observed_mask(observations[name]))
        return {AGENT: self._numbers[name], OBSERVATION: observations[name]}, mask

    def step_all(self, actions: Mapping[int, Any]) -> dict[int, Outcome]:
        """An agent that just vanishes has terminated."""
        before, named = self.present, {self.names[n]: action for n, action in actions.items()}
        observations, rewards, terminations, truncations, infos = self.env.step(named)
        self._look(
            observations, infos, {x for x in named if terminations.get(x) or truncations.get(x)}
        )
        outcomes = {}
        for number, name in zip(actions, named, strict=True):
            has_left = number not in self.present
            truncated = bool(truncations.get(name)) and not terminations.get(name)
            seen = self._seen(name, observations, infos) if name in observations else before[number]
            ends = has_left and not truncated, truncated
            outcomes[number] = Outcome(
                *seen, as_reward(rewards.get(name, 0)), *ends, infos.get(name, {})
            )
            self._departures[number] += has_left
        return outcomes

    @property
    def whose_turn(self) -> tuple[int, int]:
        """An agent that comes back is another one, with no memory."""
        number = next(n for n in self.present if n not in self._actions)
        return number, self._departures[number]

    def _turn(self) -> tuple[Any, dict[str, Any]]:
        observation, mask = self.present[self.whose_turn[0]]
        return observation, {masks.KEY: mask} if self.is_masked else {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._actions[self.whose_turn[0]] = action
        if len(self._actions) < len(self.present):
            observation, info = self._turn()
            return observation, 0.0, False, False, info | {MID_ROUND: True}
        outcomes, self._actions = list(self.step_all(self._actions).values()), {}
        reward, info = sum(x.reward for x in outcomes), summed_infos(outcomes)
        if self.present:
            observation, own = self._turn()
            return observation, reward, False, False, info | own
        truncated = any(x.truncated for x in outcomes)
        return (
            outcomes[0].observation,
            reward,
            not truncated,
            truncated,
            info | {masks.KEY: None} if self.is_masked else info,
        )

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        if not self._is_lent:
            self.env.close()


def summed_infos(outcomes: list[Outcome]) -> dict[str, Any]:
    sums: dict[str, Any] = {}
    for key, value in (entry for outcome in outcomes for entry in outcome.info.items()):
        if (key != masks.KEY and np.isscalar(value)) or getattr(value, "size", 0) == 1:
            sums[key] = value if isinstance(value, str) else sums.get(key, 0.0) + value
    return sums


def _agents_of(env: Any) -> list[Any]:
    if hasattr(env, "agent_iter"):
        raise NatacError(
            f"This game takes turns, and {SUPPORTED}: give its parallel_env, if it has one."
        )
    if not (names := list(getattr(env, "possible_agents", ()))):
        raise NatacError(f"This team lists no possible_agents, and {SUPPORTED}.")
    for kind in ("observation_space", "action_space"):
        space_of = getattr(env, kind)
        for name in (x for x in names if space_of(x) != space_of(names[0])):
            raise NatacError(
                f"Agents {names[0]!r} and {name!r} differ in their {kind}, and {SUPPORTED}: pad "
                "them alike, as SuperSuit's pad_observations_v0 and pad_action_space_v0 do."
            )
    return names
