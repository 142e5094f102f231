"""Taxi-v4 with its masks, at 300k steps: any illegal action, in training or scoring, ends it."""

import tempfile
from statistics import mean

import gymnasium as gym

import natac
from benchmarks.peers.tasks import Strict


def final_return(seed):
    with tempfile.TemporaryDirectory() as folder:
        options = {"algo": "nac", "steps": 300_000, "seed": seed, "workers": 1, "out": folder}
        return natac.train(lambda: Strict(gym.make("Taxi-v4")), **options).result["return_mean"]


if __name__ == "__main__":
    returns = [final_return(seed) for seed in range(5)]
    print(f"No illegal action. Returns {returns}, mean {mean(returns):.1f}")
