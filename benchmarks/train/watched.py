"""Train natac, and print its returns against the time since launch, as the peers' scripts do.

It is scored by their code, with the clock stopped.
"""

import json
import math
import sys
import tempfile
from functools import cache
from types import SimpleNamespace

import natac
from benchmarks.peers.scoring import Stopwatch, mean_return, team_return
from natac.policies.neural.team import as_used
from natac.training import session as training

UNLESS_GIVEN = {
    "options": {},
    "compiled": False,
    "team": False,
    "enough": math.inf,
    "check_episodes": 20,
}


class Enough(Exception):
    """Ends the run without its final scoring, which is no part of a race."""


@cache
def compiled_scorer(task, network):
    import jax

    from benchmarks.peers.compiled_scoring import sampled_return

    def act(acting, observation, key):
        logits, _ = network.forward(*acting)(observation.reshape(1, -1), jax.numpy.zeros((1, 0)))
        return jax.random.categorical(key, logits[0])

    return sampled_return(task, act)


def score(job, policy):
    if job.compiled:
        return compiled_scorer(job.task, policy.network)((policy.weights, policy.scalings))
    if job.team:
        return team_return(job.task, as_used(policy).act, job.check_episodes)
    return mean_return(job.task, policy.predict, job.check_episodes, job.seed)


def race(job):
    clock, points, loop = Stopwatch(None if job.team else job.launched), [], training.train

    def watched_loop(*arguments):
        for update in loop(*arguments):
            yield update
            steps, checked = update[0].steps, points[-1]["steps"] if points else 0
            if steps // job.every > checked // job.every or steps >= job.steps:
                with clock.paused() as seconds:
                    value = score(job, update[0].policy)
                points.append({"steps": steps, "seconds": seconds, "return": value})
                if value >= job.enough:
                    raise Enough

    training.train = watched_loop
    with tempfile.TemporaryDirectory() as out:
        try:
            run = natac.train(job.env, steps=job.steps, seed=job.seed, out=out, **job.options)
        except Enough:
            return {"points": points}
    return {"points": points, "greedy": run.result["return_mean"]}


if __name__ == "__main__":
    print(json.dumps(race(SimpleNamespace(**UNLESS_GIVEN | json.loads(sys.argv[1])))))
