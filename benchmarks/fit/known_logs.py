"""Logs from tasks whose truth is known, and the true value of a policy fitted to one."""

from dataclasses import dataclass
from importlib.metadata import distribution

import gymnasium as gym
import numpy as np
import polars as pl

from natac.tabular import MDP


@dataclass
class Table:
    """A finite task as lists of outcomes, each array (states, actions, outcomes)."""

    probability: np.ndarray
    following: np.ndarray
    reward: np.ndarray
    terminal: np.ndarray
    start: np.ndarray

    @classmethod
    def of(cls, env_id):
        world = gym.make(env_id).unwrapped
        widest = max(len(outcomes) for row in world.P.values() for outcomes in row.values())
        table = np.zeros((len(world.P), len(world.P[0]), widest, 4))
        for state, action in np.ndindex(table.shape[:2]):
            table[state, action, : len(world.P[state][action])] = world.P[state][action]
        probability, following, reward, terminal = np.moveaxis(table, 3, 0)
        return cls(
            probability, following.astype(int), reward, terminal > 0, world.initial_state_distrib
        )

    def mdp(self, gamma):
        states, actions, _ = self.probability.shape
        transitions = np.zeros((states, actions, states))
        state, action, _ = np.indices(self.probability.shape)
        np.add.at(transitions, (state, action, self.following), self.probability * ~self.terminal)
        rewards, ending = ((self.probability * x).sum(axis=2) for x in (self.reward, self.terminal))
        return MDP(transitions, rewards, gamma, self.start, ending)

    def log(self, policy, episodes, seed, limit=200):
        """With no propensities. An episode that reaches the limit ends in a closing row."""
        rng, cumulative = np.random.default_rng(seed), self.probability.cumsum(axis=2)
        episode, state = np.arange(episodes), rng.choice(len(self.start), episodes, p=self.start)
        steps = []
        for step in range(limit):
            action = draw(policy[state].cumsum(axis=1), rng)
            outcome = state, action, draw(cumulative[state, action], rng)
            row = {"episode": episode, "step": step, "state": state, "action": action}
            steps.append(pl.DataFrame(row | {"reward": self.reward[outcome]}))
            going = ~self.terminal[outcome]
            episode, state = episode[going], self.following[outcome][going]
            if not going.any():
                break
        else:
            steps.append(pl.DataFrame({"episode": episode, "step": limit, "state": state}))
        return pl.concat(steps, how="diagonal").sort("episode", "step")


def draw(cumulative, rng):
    return (cumulative <= rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(axis=1)


def icu_sepsis():
    """ICU-Sepsis (Choudhary, Gupta and Thomas, MIT licence), and its clinicians' policy.

    Its package imports the old `gym`, so only its arrays are read.
    """
    path = distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets/dynamics.npz")
    arrays, live, survived = np.load(path), 713, 714
    probability = arrays["tx_mat"][:live]
    following = np.broadcast_to(np.arange(probability.shape[2]), probability.shape)
    rewards, terminal = (following == survived).astype(float), following >= live
    table = Table(probability, following * ~terminal, rewards, terminal, arrays["d_0"][:live])
    return table, arrays["expert_policy"][:live]


def policy_table(policy, mdp):
    """A fitted policy as (states, actions)."""
    table = np.zeros((mdp.states, mdp.actions))
    table[:, policy.actions] = policy.probabilities(np.arange(mdp.states))
    return table


def cartpole_log(episodes, seed, skill=0.26):
    """From a player who pushes the right way a little more often than not: about 50 a game."""
    env, rng, rows = gym.make("CartPole-v1"), np.random.default_rng(seed), []
    for episode in range(episodes):
        observation, over = env.reset(seed=int(rng.integers(2**31)))[0], False
        while not over:
            right = observation[2] + 0.5 * observation[3] > 0
            action = int(right if rng.random() < skill else rng.integers(2))
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((episode, *observation.tolist(), action, reward, terminated))
            observation, over = following, terminated or truncated
    names = ["episode", *(f"obs_{n}" for n in range(4)), "action", "reward", "terminated"]
    return pl.DataFrame(rows, names, orient="row")


@dataclass
class Boat:
    """Continuous states: steer against inertia to stay near a buoy. Each step ends it one time in
    ten. Without `steerable`, actions do nothing, so that no policy beats another."""

    steerable: bool = True

    def play(self, policy, episodes, seed):
        """`policy` takes (rows, 2) states to (rows, 3) probabilities."""
        rng = np.random.default_rng(seed)
        episode, state = np.arange(episodes), rng.normal(0, [1, 0.3], (episodes, 2))
        steps = []
        while len(episode):
            action = draw(policy(state).cumsum(axis=1), rng)
            reward = np.exp(-(state[:, 0] ** 2)) + rng.normal(0, 0.1, len(state))
            row = {
                "episode": episode,
                "step": len(steps),
                "place": state[:, 0],
                "speed": state[:, 1],
            }
            steps.append(pl.DataFrame(row | {"action": action, "reward": reward}))
            push = 0.3 * (action - 1) * self.steerable + rng.normal(0, 0.15, len(state))
            speed = 0.7 * state[:, 1] + push
            going = rng.random(len(state)) > 0.1
            episode, state = episode[going], np.c_[0.9 * state[:, 0] + speed, speed][going]
        return pl.concat(steps)

    def log(self, episodes, seed):
        return self.play(lambda state: np.full((len(state), 3), 1 / 3), episodes, seed)

    def value(self, policy, gamma, episodes=100_000):
        rows = self.play(policy, episodes, seed=10**6)
        return float(
            (rows["reward"].to_numpy() * gamma ** rows["step"].to_numpy()).sum() / episodes
        )
