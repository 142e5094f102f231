"""A finite MDP, and its exact values."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from natac.errors import NatacError


class MDP:
    """
    Args:
        transitions: (states, actions, states), P(s'|s, a).
        rewards: (states, actions) of expected rewards, or (states,), or (states, actions, states).
        start: The distribution ρ of the first state; uniform by default.
        ending: (states, actions), the probability that a step ends the episode; none by default.
            A row of `transitions` sums to 1 less this.
    """

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        gamma: float,
        start: ArrayLike | None = None,
        ending: ArrayLike = 0.0,
    ) -> None:
        self.transitions, self.gamma = np.array(transitions, float), gamma
        shape = self.transitions.shape
        if len(shape) != 3 or shape[0] != shape[2] or not 0 <= gamma < 1:
            raise NatacError(
                "An MDP needs transitions (states, actions, states) and 0 ≤ gamma < 1."
            )
        self.states, self.actions = shape[:2]
        self.ending = np.zeros(shape[:2]) + ending
        everything = np.dstack([self.transitions, self.ending])
        _check_distribution("Each row of transitions", everything, everything.shape)
        self.start = (
            np.full(self.states, 1 / self.states) if start is None else np.array(start, float)
        )
        _check_distribution("The start", self.start, shape[:1])

        rewards = np.array(rewards, float)
        if (
            not rewards.ndim
            or rewards.shape != shape[: rewards.ndim]
            or not np.isfinite(rewards).all()
        ):
            raise NatacError(
                f"Rewards must be finite, of shape {shape[:1]}, {shape[:2]} or {shape}."
            )
        if rewards.ndim == 3:
            rewards = (rewards * self.transitions).sum(axis=2)
        self.rewards = np.zeros(shape[:2]) + rewards.reshape(self.states, -1)

    @classmethod
    def from_gymnasium(cls, env: str | gym.Env, gamma: float = 0.99) -> "MDP":
        """From a toy-text environment's table `P`. Its time limit is no part of the table."""
        world: Any = (gym.make(env) if isinstance(env, str) else env).unwrapped
        if not hasattr(world, "P"):
            raise NatacError(f"{world} has no table P: use a toy-text environment, or give arrays.")
        states, actions = world.observation_space.n, world.action_space.n
        transitions = np.zeros((states, actions, states))
        rewards, ending = np.zeros((2, states, actions))
        for state, action in np.ndindex(states, actions):
            for probability, following, reward, terminated in world.P[state][action]:
                rewards[state, action] += probability * reward
                if terminated:
                    ending[state, action] += probability
                else:
                    transitions[state, action, following] += probability
        return cls(transitions, rewards, gamma, world.initial_state_distrib, ending)

    def env(self) -> gym.Env:
        """This MDP as a simulator with no time limit. Each step pays its expected reward."""
        return _Simulator(self)

    def uniform_policy(self) -> np.ndarray:
        return np.full((self.states, self.actions), 1 / self.actions)

    def chain(self, policy: np.ndarray) -> np.ndarray:
        """P^π, (states, states)."""
        _check_distribution("Each row of a policy", policy, self.rewards.shape)
        return np.einsum("sa,sat->st", policy, self.transitions)

    def v(self, policy: np.ndarray) -> np.ndarray:
        system = np.eye(self.states) - self.gamma * self.chain(policy)
        return np.linalg.solve(system, (policy * self.rewards).sum(axis=1))

    def q(self, policy: np.ndarray) -> np.ndarray:
        return self.rewards + self.gamma * self.transitions @ self.v(policy)

    def value(self, policy: np.ndarray) -> float:
        """J, the expected discounted return from the start."""
        return float(self.start @ self.v(policy))

    def optimal_policy(self) -> np.ndarray:
        """By policy iteration. It is deterministic."""
        choice, states = self.rewards.argmax(axis=1), np.arange(self.states)
        while True:
            policy = np.eye(self.actions)[choice]
            q = self.q(policy)
            improves = q.max(axis=1) > q[states, choice] + 1e-12 * abs(q).max()
            if not improves.any():
                return policy
            choice = np.where(improves, q.argmax(axis=1), choice)

    def optimal_value(self) -> float:
        return self.value(self.optimal_policy())


def garnet(
    states: int,
    actions: int,
    gamma: float,
    *,
    branching: int = 3,
    state_rewards: bool = False,
    seed: int = 0,
) -> MDP:
    """A random MDP. Each action leads to `branching` states; rewards are uniform on [0, 1], and
    with `state_rewards` depend on the state alone."""
    rng, branching = np.random.default_rng(seed), min(branching, states)
    transitions = np.zeros((states, actions, states))
    for row in transitions.reshape(-1, states):
        row[rng.choice(states, branching, replace=False)] = rng.dirichlet(np.ones(branching))
    return MDP(transitions, rng.random(states if state_rewards else (states, actions)), gamma)


def _check_distribution(name: str, values: ArrayLike, shape: tuple[int, ...]) -> None:
    values = np.asarray(values)
    if values.shape != shape or not ((values >= 0).all() and np.allclose(values.sum(axis=-1), 1)):
        raise NatacError(
            f"{name} must be probabilities that sum to 1, in an array of shape {shape}."
        )


class _Simulator(gym.Env):
    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp
        self.observation_space = gym.spaces.Discrete(mdp.states)
        self.action_space = gym.spaces.Discrete(mdp.actions)
        cumulative = np.dstack([mdp.transitions, mdp.ending]).cumsum(axis=2)
        self._cumulative = cumulative / cumulative[..., -1:]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.state = int(self.np_random.choice(self.mdp.states, p=self.mdp.start))
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        reward = float(self.mdp.rewards[self.state, action])
        outcome = self._cumulative[self.state, action].searchsorted(
            self.np_random.random(), "right"
        )
        terminated = bool(outcome == self.mdp.states)
        if not terminated:
            self.state = int(outcome)
        return self.state, reward, terminated, False, {}
