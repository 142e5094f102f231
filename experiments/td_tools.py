"""natac's n-step TD kernel on a finite MDP under the uniform logger."""

import numpy as np

from experiments.chains import walk
from natac import tabular
from natac.offline.n_step_td import Windows, run_td, windows

# Action a leads to state a. The target always takes action 1, and w* = 2 represents its Q exactly.
TRIAD = tabular.MDP([np.eye(2)] * 2, [[-0.8, 0.2]] * 2, gamma=0.9)
TRIAD_TARGET = np.array([[0.0, 1.0]] * 2)
TRIAD_FEATURES = np.array([[[0.5], [1.0]]] * 2)


def td_iterates(mdp, target, features, n, step_sizes, seed, marks=None):
    """The weights after each count of steps in `marks`: by default 100, evenly spread."""
    logger, steps = mdp.uniform_policy(), len(step_sizes)
    pairs = walk(mdp, logger, steps + n, np.random.default_rng(seed))
    never = np.zeros(steps + n + 1, bool)
    spans = windows(mdp.rewards[pairs], (target / logger)[pairs], never, ~never, mdp.gamma, n)
    # These features are of the pair, so every row poses as action 0.
    encoded, zeros = features[pairs], np.zeros(len(never), np.int64)
    weights, iterates, done = np.zeros((1, features.shape[2])), [], 0
    for mark in np.linspace(0, steps, 101)[1:].astype(int) if marks is None else marks:
        rest = Windows(spans.returns[done:], spans.carries[done:], spans.ends[done:mark] - done)
        run_td(weights, encoded[done:], zeros, rest, step_sizes[done:mark])
        iterates.append(weights[0].copy())
        done = mark
    return np.array(iterates)
