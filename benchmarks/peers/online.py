"""Train one Stable-Baselines3, sb3-contrib or SBX algorithm, and print its greedy returns."""

import json
import math
import sys
from importlib import import_module
from types import SimpleNamespace

import tasks  # noqa: F401  It registers them.
import torch
from scoring import Stopwatch, mean_return
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from tuned import TUNED

FINAL_EPISODES = 20
UNLESS_GIVEN = {"check_episodes": 3, "scored_on": None, "enough": math.inf, "seconds": math.inf}
FUSED_ADAM = {"optimizer_kwargs": {"fused": True, "eps": 1e-5}}  # The same update, sooner.


def set_up_torch(threads):
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's moments for idle units decay to slow, tiny floats.
    torch.distributions.Distribution.set_default_validate_args(False)  # Faster, and no different.


def build(job):
    settings = dict(TUNED[job.algo, job.task]) if job.tuned else {"normalize": True}
    vector = getattr(vec_env, job.vector)
    env = make_vec_env(job.task, settings.pop("n_envs", 1), job.seed, vec_env_cls=vector)
    if settings.pop("normalize", False):
        env = vec_env.VecNormalize(env, gamma=settings.get("gamma", 0.99))
    if "policy_kwargs" in settings:
        relu = import_module("jax.nn").relu if job.module == "sbx" else torch.nn.ReLU
        settings["policy_kwargs"] = settings["policy_kwargs"] | {"activation_fn": relu}
    if job.module != "sbx":
        settings["policy_kwargs"] = settings.get("policy_kwargs", {}) | FUSED_ADAM
    name = job.algo.upper() if job.algo.islower() else job.algo
    algorithm = getattr(import_module(job.module), name)
    return algorithm(
        settings.pop("policy", "MlpPolicy"), env, seed=job.seed, device="cpu", **settings
    )


def race(job):
    model, clock, points = build(job), Stopwatch(job.launched), []
    scaler = model.get_vec_normalize_env()

    def predict(observation, state):
        seen = scaler.normalize_obs(observation) if scaler else observation
        return model.predict(seen, state, deterministic=True)

    def score(seconds, episodes):
        value = mean_return(job.scored_on or job.task, predict, episodes, job.seed)
        points.append({"steps": model.num_timesteps, "seconds": seconds, "return": value})

    def after_step(*_):
        if model.num_timesteps in job.checks:
            with clock.paused() as seconds:
                score(seconds, job.check_episodes)
        return clock.read() < job.seconds and not good_enough()

    def good_enough():
        return points and points[-1]["return"] >= job.enough

    model.learn(job.steps, callback=after_step)
    if not good_enough():
        score(clock.read(), FINAL_EPISODES)
    model.env.close()
    return {"points": points, "paused": clock.paused_seconds}


if __name__ == "__main__":
    job = SimpleNamespace(**UNLESS_GIVEN | json.loads(sys.argv[1]))
    set_up_torch(job.threads)
    print(json.dumps(race(job)))
