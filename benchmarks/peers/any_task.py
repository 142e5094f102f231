"""Train SB3's PPO or SBX's SAC on any task of the suite, until some steps or seconds are spent.

Neither has settings tuned for most of these tasks, so they get their defaults, as natac does.
"""

import json
import sys
from importlib import import_module
from types import SimpleNamespace

import gymnasium as gym
import torch
from scoring import Stopwatch
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

EPISODES, STEP_CAP, PPO_COPIES = 20, 10_000, 4


def flat(name):
    env = gym.make(name)
    if isinstance(space := env.observation_space, gym.spaces.Dict) and "mission" in space.spaces:
        env = gym.wrappers.FilterObservation(env, ["image", "direction"])
    env = gym.wrappers.FlattenObservation(env)
    env = gym.wrappers.DtypeObservation(env, "float32")
    return gym.wrappers.TimeLimit(env, STEP_CAP)


def train(job):
    clock, is_ppo = Stopwatch(job.launched), job.algo == "PPO"
    env = make_vec_env(lambda: flat(job.env), PPO_COPIES if is_ppo else 1, job.seed)
    env = vec_env.VecNormalize(env, norm_obs=is_ppo, norm_reward=is_ppo)
    settings = {"n_steps": 2048 // PPO_COPIES} if is_ppo else {}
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
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)  # Faster, and no different.
    print(json.dumps(train(SimpleNamespace(**json.loads(sys.argv[1])))))
