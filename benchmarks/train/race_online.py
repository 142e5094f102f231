"""One run from a simulator, natac's or a peer's, as points of (steps, seconds, greedy return).

Start-up counts. Scoring along the way does not. The last point has the whole command's time.
"""

import tempfile
import time
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.command import natac
from benchmarks.train.race_tables import UNTUNED_PPO
from natac import train
from natac.runs.metrics import read_metrics
from natac.training.request import settle

PEERS = {
    "SB3 PPO": ("sb3", "stable_baselines3", "ppo"),
    UNTUNED_PPO: ("sb3", "stable_baselines3", "ppo"),
    "SB3 TRPO": ("sb3", "sb3_contrib", "trpo"),
    "SBX PPO": ("sbx", "sbx", "ppo"),
}
CHECK_EVERY = 20_000
EARLY_CHECKS = range(2000, CHECK_EVERY, 2000)  # A peer that ends low may get there this soon.
ROLLOUT = 2048  # A whole number of every on-policy peer's batches on the MuJoCo tasks.


def run_natac(task, seed, steps):
    with tempfile.TemporaryDirectory() as run:
        train(task, steps=steps, out=run, callback=lambda row: row["iteration"] < 2)  # Compiles.
        asked = {"algo": "auto", "steps": steps, "seed": seed, "env_kwargs": {}}
        batch_size = settle(task, asked, {})[1]["settings"]["batch_size"]
        flags = ("--steps", steps, "--seed", seed, "--eval-every", CHECK_EVERY // batch_size)
        began = time.perf_counter()
        result = natac("train", task, *flags, "--out", run, "--overwrite")
        whole = time.perf_counter() - began
        metrics = read_metrics(Path(run))
    checked = np.isfinite(metrics["greedy_return"])
    learning = metrics["sample_seconds"] + metrics["update_seconds"]
    paused = np.cumsum(checked * (np.diff(metrics["seconds"], prepend=0) - learning))
    # The run's own clock misses the interpreter's start.
    seconds = metrics["seconds"] - paused + whole - result["seconds"]
    points = [
        {"steps": int(metrics["steps"][n]), "seconds": seconds[n], "return": value}
        for n, value in enumerate(metrics["greedy_return"][:-1])
        if checked[n]
    ]
    last = {"steps": result["steps"], "seconds": whole - paused[-1]}
    return [*points, last | {"return": result["return_mean"]}]


def launch(name, task, seed, steps, checks, setup):
    library, module, algo = PEERS[name]
    job = {"module": module, "algo": algo, "task": task, "seed": seed, "steps": steps}
    job["tuned"] = name != UNTUNED_PPO
    return peers.run(library, "online.py", **job, **setup, checks=list(checks))


def pace(name, task, seed, setup, rollouts):
    steps = (rollouts + 2) * ROLLOUT
    result, _ = launch(name, task, seed, steps, range(ROLLOUT, steps, ROLLOUT), setup)
    # The first rollout pays for warming up, and the last point ends on an update.
    first, *_, last, _ = result["points"]
    return peers.pace(first, last)


@cache
def fastest_setup(name, task):
    """Of both vector environments, with one torch thread or two. Trying also warms SBX's cache."""
    # With the default single environment, a subprocess only adds its messages.
    vectors = ["DummyVecEnv"] + ["SubprocVecEnv"] * (name != UNTUNED_PPO)
    choices = product(vectors, (1, 2) if "SB3" in name else (1,))
    setups = [{"vector": vector, "threads": threads} for vector, threads in choices]
    best = max(setups, key=lambda x: pace(name, task, 0, x, rollouts=4)["steps_per_second"])
    print(f"{name} on {task}: {best}", flush=True)
    return best


def fastest_pace(name, task, seed):
    return pace(name, task, seed, fastest_setup(name, task), rollouts=10)


def untimed_curve(name, task, seed, steps):
    checks = [*EARLY_CHECKS, *range(CHECK_EVERY, steps, CHECK_EVERY)]
    result, _ = launch(name, task, seed, steps, checks, {"vector": "DummyVecEnv", "threads": 1})
    return [point | {"seconds": None} for point in result["points"]]


def run_peer(name, task, seed, steps):
    checks = range(CHECK_EVERY, steps, CHECK_EVERY)
    result, whole = launch(name, task, seed, steps, checks, fastest_setup(name, task))
    *points, last = result["points"]
    return [*points, last | {"seconds": whole - result["paused"]}]
