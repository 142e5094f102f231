"""Scoring a policy on a gymnax task, by the same code for natac and for Rejax."""

import gymnax
import jax
import jax.numpy as jnp

EPISODES = 128


def sampled_return(task, act):
    """A function from weights to their mean return. `act` takes (weights, observation, key).

    Actions are sampled, as in Rejax's own evaluation: Breakout has only two starts, so a greedy
    policy would play only two games.
    """
    env, params = gymnax.make(task)

    def episode(weights, key):
        def step(carried):
            key, observation, state, total, _ = carried
            key, act_key, step_key = jax.random.split(key, 3)
            action = act(weights, observation, act_key)
            observation, state, reward, *ends, _ = env.step(step_key, state, action, params)
            return key, observation, state, total + reward, ends[0] | ends[1]

        start = key, *env.reset(key, params), jnp.zeros(()), False
        return jax.lax.while_loop(lambda carried: ~carried[-1], step, start)[3]

    episodes = jax.jit(jax.vmap(episode, (None, 0)))
    keys = jax.random.split(jax.random.key(10_000), EPISODES)
    return lambda weights: float(episodes(weights, keys).mean())
