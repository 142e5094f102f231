"""For replay.py: nac-replay with Adam in place of the natural step, and all else the same."""

import sys
from functools import partial
from pathlib import Path

import optax

import natac
from natac.online.algorithms import RECORDS, nac_replay
from natac.online.critics.value import zeroed_adam
from natac.online.settings import NacReplay

STEP_SIZE = 1e-3


def init(task, weights, rng):
    return nac_replay.init(task, weights, rng)._replace(momentum=zeroed_adam(weights))


def adam_step(task, state, inputs, gradient, factor):
    change, momentum = optax.scale_by_adam().update(gradient, state.momentum)
    return state._replace(actor=state.actor + factor * STEP_SIZE * change, momentum=momentum)


if __name__ == "__main__":
    task, steps, seed, out = sys.argv[1:]
    update = partial(nac_replay.update, policy_step=adam_step)
    RECORDS[NacReplay] = nac_replay.NAC_REPLAY._replace(init=init, update=update)
    if Path(out, "run.json").exists():
        run = natac.resume(out, workers=1)
    else:
        run = natac.train(task, algo="nac-replay", steps=steps, seed=seed, workers=1, out=out)
    print(run.result["return_mean"])
