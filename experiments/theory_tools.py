"""`nac-dd-theory`'s own update, fed by a compiled sampler in place of Gymnasium."""

import jax
import numpy as np
from scipy.special import softmax

from experiments.chains import walk
from natac.online.algorithms import nac_dd_theory
from natac.online.learner import task_of
from natac.online.settings import NacDdTheory
from natac.policies.neural.network import Inputs
from natac.simulators.batch import Batch
from natac.simulators.recipe import Recipe
from natac.simulators.simulator import Simulator
from natac.training.first_policy import first_policy


class TheoryOnMdp:
    def __init__(self, mdp, **settings):
        self.mdp, self.state, chosen = mdp, None, NacDdTheory(**settings)
        policy = first_policy(Simulator(mdp.env, Recipe.of(mdp.env), 1, 0), chosen, None, 0)
        self.task = task_of(chosen, policy, None)
        self.update = jax.jit(
            lambda state, batch, seed: nac_dd_theory.update(
                self.task, state, batch, jax.random.key(seed), 0
            )[0]
        )

    def sample(self, policy, rng):
        """Both phases, thinned. The chain carries on from where it last stood."""
        mdp, settings, kept = self.mdp, self.task.settings, []
        for restart in (0, 1 - mdp.gamma):
            steps = settings.batch_size * settings.drop
            states, actions = walk(mdp, policy, steps, rng, self.state, restart)
            self.state = states[-1]
            kept.append(np.array([states[:-1], actions[:-1], states[1:]])[:, :: settings.drop])
        state, action, following = np.hstack(kept)[..., None]
        one_hot, never = np.eye(mdp.states, dtype=np.float32), np.zeros(state.shape, bool)
        none, rewards = (
            np.zeros((*state.shape, 0), np.float32),
            np.float32(mdp.rewards[state, action]),
        )
        before, after = (Inputs(one_hot[x], none, none) for x in (state, following))
        return Batch(before, np.float32(action[..., None]), rewards, {}, after, never, never, never)

    def policies(self, mdp, epochs, seed):
        """π_0 … π_{K−1} on an MDP of the same size."""
        self.mdp, self.state, rng = mdp, None, np.random.default_rng(seed)
        weights = np.zeros(mdp.states * mdp.actions, np.float32)
        state = nac_dd_theory.init(self.task, weights, rng)
        for _ in range(epochs):
            table = np.asarray(state.actor, float).reshape(-1, mdp.actions)
            policy = softmax(table, axis=1)
            yield policy
            state = self.update(state, self.sample(policy, rng), rng.integers(2**31))
