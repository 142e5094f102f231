"""Fit one of d3rlpy's discrete algorithms with its default settings, and print ten checkpoints.

With state ids a checkpoint is the action for each state; otherwise, the return in the simulator.
"""

import json
import sys
from types import SimpleNamespace

import d3rlpy
import numpy as np
import torch
from scoring import Stopwatch, mean_return

CHECKPOINTS, EPISODES = 10, 20


class FusedAdam(d3rlpy.optimizers.AdamFactory):
    """The default optimiser's update, made sooner."""

    def create_optimizer(self, named_modules, lr):
        plain = super().create_optimizer(named_modules, lr)
        return torch.optim.Adam(plain.param_groups[0]["params"], lr, fused=True)


def race(job):
    d3rlpy.seed(job.seed)
    log, clock, points = dict(np.load(job.log)), Stopwatch(job.launched), []
    one_hot, scaler = np.eye(job.states, dtype=np.float32), None
    if job.states:
        log["observations"] = one_hot[log["observations"][:, 0]]
    else:
        scaler = d3rlpy.preprocessing.StandardObservationScaler()
    dataset = d3rlpy.dataset.MDPDataset(**log, action_size=job.actions)
    config = getattr(d3rlpy.algos, f"Discrete{job.algo}Config")
    model = config(observation_scaler=scaler, optim_factory=FusedAdam()).create(device="cpu:0")

    def predict(observation, _):
        return int(model.predict(observation[None])[0]), None

    def outcome():
        if job.states:
            return model.predict(one_hot).tolist()
        return mean_return(job.task, predict, EPISODES, job.seed)

    def after_epoch(_model, _epoch, updates):
        with clock.paused() as seconds:
            points.append({"steps": updates, "seconds": seconds, "outcome": outcome()})

    model.fit(
        dataset,
        n_steps=job.updates,
        n_steps_per_epoch=job.updates // CHECKPOINTS,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
        epoch_callback=after_epoch,
    )
    return points


if __name__ == "__main__":
    job = SimpleNamespace(**json.loads(sys.argv[1]))
    torch.set_num_threads(job.threads)
    torch.set_flush_denormal(True)  # Adam's moments for rare inputs decay to slow, tiny floats.
    print(json.dumps(race(job)))
