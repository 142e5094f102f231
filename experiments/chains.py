"""Trajectories of a finite MDP at millions of steps a second."""

import numba
import numpy as np
import polars as pl


def walk(mdp, policy, steps, rng, start=None, restart=0.0):
    """States and actions, `steps + 1` of each. `restart` is the chance of a new start each step."""
    kernel = (1 - restart) * mdp.transitions + restart * mdp.start
    start = rng.choice(mdp.states, p=mdp.start) if start is None else start
    return _walk(kernel.cumsum(axis=2), policy.cumsum(axis=1), start, rng.random((steps + 1, 2)))


@numba.njit
def _walk(transitions, policy, state, draws):
    states, actions = np.empty((2, len(draws)), np.int64)
    for step in range(len(draws)):
        action = 0
        while action < policy.shape[1] - 1 and policy[state, action] < draws[step, 0]:
            action += 1
        states[step], actions[step], row, state = state, action, transitions[state, action], 0
        while state < len(row) - 1 and row[state] < draws[step, 1]:
            state += 1
    return states, actions


def logged_walk(mdp, steps, seed, policy=None):
    """One long trajectory as a log, by default of the uniform policy."""
    policy = mdp.uniform_policy() if policy is None else policy
    states, actions = walk(mdp, policy, steps - 1, np.random.default_rng(seed))
    columns = {"state": states, "action": actions, "reward": mdp.rewards[states, actions]}
    return pl.DataFrame(columns | {"propensity": policy[states, actions]})
