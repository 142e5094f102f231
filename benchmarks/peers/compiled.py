"""Train Rejax's PPO on a gymnax task, and print its returns against the time since launch."""

import json
import sys
import time
from types import SimpleNamespace

import jax
from compiled_scoring import sampled_return
from rejax import PPO

TANH = {"agent_kwargs": {"activation": "tanh"}, "gae_lambda": 0.95}
# From Rejax (Liesen, Lu and Lange): configs/gymnax/cartpole.yaml and benchmark/breakout_1m.yaml.
PUBLISHED = {
    "CartPole-v1": TANH
    | {
        "num_envs": 5,
        "num_steps": 100,
        "num_epochs": 5,
        "num_minibatches": 5,
        "learning_rate": 0.00075,
        "max_grad_norm": 0.5,
        "gamma": 0.99,
    },
    "Breakout-MinAtar": TANH
    | {
        "num_envs": 32,
        "num_steps": 32,
        "num_epochs": 4,
        "num_minibatches": 4,
        "learning_rate": 0.00025674088686342003,
        "max_grad_norm": 1,
        "gamma": 0.995,
    },
}


class OneFlag:
    """The step that Rejax expects. gymnax's own adapter can't be copied, which Rejax does."""

    def __init__(self, env):
        self.env, self.reset = env, env.reset
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def step(self, *arguments):
        *outcome, terminated, truncated, info = self.env.step(*arguments)
        return *outcome, terminated | truncated, info


def race(job):
    """Its own evaluations are left out, so that it neither compiles nor runs them on the clock."""
    ppo = PPO.create(env=job.task, **PUBLISHED[job.task])
    ppo = ppo.replace(env=OneFlag(ppo.env))
    iterations = max(job.every // ppo.iteration_size, 1)

    @jax.jit
    def carry_on(state):
        return jax.lax.fori_loop(0, iterations, lambda _, x: ppo.train_iteration(x), state)

    # With the types that training brings it to, or the second call would compile again.
    first = jax.jit(ppo.init_state)(jax.random.PRNGKey(job.seed))
    state, seen = jax.tree.map(lambda x: jax.device_put(jax.device_get(x)), first), []
    while state.global_step.item() < job.steps:
        state = jax.block_until_ready(carry_on(state))
        seen.append((time.time() - job.launched, state))

    score = sampled_return(job.task, lambda state, *rest: ppo.make_act(state)(*rest))
    return [{"steps": x.global_step.item(), "seconds": t, "return": score(x)} for t, x in seen]


if __name__ == "__main__":
    print(json.dumps({"points": race(SimpleNamespace(**json.loads(sys.argv[1])))}))
