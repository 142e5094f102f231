"""Train SB3's PPO or SBX's SAC on any task of the suite, until some steps or seconds are spent.

Neither has settings tuned for most of these tasks, so they get their defaults, as natac does.
"""

import json
import sys
import time
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from online import FUSED_ADAM, set_up_torch
from scoring import Stopwatch
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

EPISODES, STEP_CAP, PPO_COPIES = 20, 10_000, 4
TRIAL_STEPS, TRIAL_SECONDS = 200, 0.5


def flat(name):
    env = gym.make(name)
    if isinstance(space := env.observation_space, gym.spaces.Dict) and "mission" in space.spaces:
        env = gym.wrappers.FilterObservation(env, ["image", "direction"])
    env = gym.wrappers.FlattenObservation(env)
    env = gym.wrappers.DtypeObservation(env, "float32")
    return gym.wrappers.TimeLimit(env, STEP_CAP)


def faster_copies(job):
    """In this process, or in one each. Trying both is off the clock."""

    def pace(env):
        env.reset()
        began, steps = time.perf_counter(), 0
        while steps < TRIAL_STEPS and time.perf_counter() - began < TRIAL_SECONDS:
            env.step(np.array([env.action_space.sample() for _ in range(PPO_COPIES)]))
            steps += 1
        seconds = time.perf_counter() - began
        env.close()
        return steps / seconds

    kinds = vec_env.DummyVecEnv, partial(vec_env.SubprocVecEnv, start_method="fork")
    return max(kinds, key=lambda kind: pace(copies(job, PPO_COPIES, kind)))


def copies(job, count, kind=vec_env.DummyVecEnv):
    return make_vec_env(partial(flat, job.env), count, job.seed, vec_env_cls=kind)


def train(job):
    clock, is_ppo, settings = Stopwatch(job.launched), job.algo == "PPO", {}
    if is_ppo:
        flat(job.env).close()  # Importing the simulator is on the clock, as it is for natac.
        with clock.paused():
            kind = faster_copies(job)
        settings = {"n_steps": 2048 // PPO_COPIES, "policy_kwargs": FUSED_ADAM}
    env = copies(job, PPO_COPIES, kind) if is_ppo else copies(job, 1)
    env = vec_env.VecNormalize(env, norm_obs=is_ppo, norm_reward=is_ppo)
    algorithm = getattr(import_module("stable_baselines3" if is_ppo else "sbx"), job.algo)
    model = algorithm("MlpPolicy", env, seed=job.seed, device="cpu", **settings)
    points = []

    def go_on(*_):
        if model.num_timesteps in job.paced_between:
            points.append({"steps": model.num_timesteps, "seconds": clock.read()})
        return clock.read() < job.seconds

    model.learn(job.steps, callback=go_on)
    if job.paced_between:
        return points
    seconds, env.training = clock.read(), False
    env.seed(10_000 + job.seed)
    # As natac does, it acts in whichever way scores better.
    returns = [evaluate_policy(model, env, EPISODES, deterministic=x)[0] for x in (True, False)]
    return {"steps": model.num_timesteps, "seconds": seconds, "return": float(max(returns))}


if __name__ == "__main__":
    set_up_torch(threads=1)
    print(json.dumps(train(SimpleNamespace(**json.loads(sys.argv[1])))))
