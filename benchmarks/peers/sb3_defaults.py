"""Train Stable-Baselines3's PPO or sb3-contrib's TRPO with default settings and `VecNormalize`,
and print the greedy return on 20 fresh episodes. `baselines.py` runs this in the peer's own Python.
"""

import sys

import torch
from sb3_contrib import TRPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize


def final_return(task, algo, seed, steps):
    env = VecNormalize(make_vec_env(task, seed=seed))
    model = {"ppo": PPO, "trpo": TRPO}[algo]("MlpPolicy", env, seed=seed, device="cpu")
    model.learn(steps)
    env.training = False
    env.seed(10_000 + seed)
    # The Monitor wrapper inside reports returns before normalising.
    return evaluate_policy(model, env, n_eval_episodes=20, deterministic=True)[0]


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)  # Faster, and no different.
    task, algo, seed, steps = sys.argv[1:]
    print(final_return(task, algo, int(seed), int(steps)))
