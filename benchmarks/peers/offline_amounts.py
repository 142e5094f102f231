"""Fit d3rlpy's IQL or TD3+BC for so many CPU-seconds, and print its return in the simulator.

The settings are the defaults, with the scalers of d3rlpy's own D4RL scripts.
"""

import json
import sys
import time
from types import SimpleNamespace

import d3rlpy
import numpy as np
import torch
from offline import FusedAdam
from scoring import mean_return

STEPS_AT_ONCE = 500


def config(algo):
    scalers = {"observation_scaler": d3rlpy.preprocessing.StandardObservationScaler()}
    scalers |= {"actor_optim_factory": FusedAdam(), "critic_optim_factory": FusedAdam()}
    if algo == "IQL":
        scalers["reward_scaler"] = d3rlpy.preprocessing.ReturnBasedRewardScaler(multiplier=1000.0)
    return getattr(d3rlpy.algos, f"{algo}Config")(**scalers)


def race(job):
    d3rlpy.seed(job.seed)
    model, updates = config(job.algo).create(device="cpu:0"), 0
    for _ in model.fitter(
        d3rlpy.dataset.MDPDataset(**np.load(job.log)),
        n_steps=10**7,
        n_steps_per_epoch=STEPS_AT_ONCE,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
    ):
        updates += STEPS_AT_ONCE
        if (seconds := time.process_time()) >= job.seconds:
            break

    def predict(observation, _):
        return model.predict(observation[None].astype(np.float32))[0], None

    score = mean_return(job.task, predict, job.episodes, job.seed)
    return {"return": round(score), "cpu": round(seconds), "updates": updates}


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    print(json.dumps(race(SimpleNamespace(**json.loads(sys.argv[1])))))
