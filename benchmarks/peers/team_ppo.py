"""Train SB3's PPO on a PettingZoo team through SuperSuit, and print its returns against CPU time.

The agents share a policy that is told which agent it is, as in natac. Observations and rewards are
normalised.
"""

import json
import sys
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import supersuit
import torch
from scoring import Stopwatch, team_return
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

COPIES, BATCH = 8, 6144


def race(job):
    clock, points = Stopwatch(), []
    team = supersuit.agent_indicator_v0(import_module(job.task).parallel_env())
    agents = supersuit.pettingzoo_env_to_vec_env_v1(team)
    env = VecNormalize(supersuit.concat_vec_envs_v1(agents, COPIES, 0, "stable_baselines3"))
    torch.manual_seed(job.seed)  # SuperSuit's environment has no `seed` for PPO to call.
    settings = {"n_steps": BATCH // env.num_envs, "batch_size": 256, "learning_rate": 1e-3}
    model = PPO("MlpPolicy", env, device="cpu", **settings)

    def act(observations):
        rows = np.hstack([list(observations.values()), np.eye(len(observations))])
        actions = model.predict(env.normalize_obs(rows), deterministic=True)[0]
        return dict(zip(observations, actions, strict=True))

    while model.num_timesteps < job.steps:
        model.learn(job.every, reset_num_timesteps=False)
        with clock.paused() as seconds:
            value = team_return(job.task, act, job.check_episodes)
        points.append({"steps": model.num_timesteps, "seconds": seconds, "return": value})
    return {"points": points}


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)  # Faster, and no different.
    print(json.dumps(race(SimpleNamespace(**json.loads(sys.argv[1])))))
