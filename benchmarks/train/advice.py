"""Which tasks would a failed run send to --memory? An untrained policy plays each."""

import os
import warnings
from contextlib import closing

from benchmarks.train.suite_tasks import TASKS
from natac.online.settings import Nac
from natac.simulators.recipe import Recipe
from natac.simulators.sampling import Sampling
from natac.simulators.simulator import Simulator
from natac.training import hidden_state, scoring
from natac.training.first_policy import first_policy

HIDING = [f"benchmarks.peers.tasks:{x}" for x in ("Recall", "BlindCartPole", "BlindPendulum")]
TOO_SLOW = {"highway-fast"}
"""A run would not look."""


def past_matters(env, copies=8):
    simulator = Simulator(env, Recipe.of(env), copies, seed=0)
    policy = first_policy(simulator, Nac(), None, seed=0)
    with closing(simulator.collector(policy, copies, 1, None)) as collector:
        collector.restore({})
        collected = collector.collect(policy, Sampling(scoring.LOOKING_STEPS // copies), 0)
    return hidden_state.past_matters(collected.batch, policy.actions)


if __name__ == "__main__":
    os.environ["MUJOCO_GL"] = "disable"
    warnings.simplefilter("ignore")
    suite = [task.env for name, task in TASKS.items() if name not in TOO_SLOW]
    for title, envs in (("tasks that hide their state", HIDING), ("tasks of the suite", suite)):
        sent = list(filter(past_matters, envs))
        print(f"{len(sent)} of {len(envs)} {title}:", *sent)
