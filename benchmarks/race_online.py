"""One run from a simulator, natac's or a peer's, as points of (steps, seconds, greedy return).

Start-up counts. Scoring along the way does not. The last point has the whole command's time.
"""

import math
import tempfile
import time
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import peers
from command import natac

from natac.online.settings import Nac
from natac.runs.metrics import read_metrics

PEERS = {
    "SB3 PPO": ("sb3", "stable_baselines3", "ppo"),
    "SB3 TRPO": ("sb3", "sb3_contrib", "trpo"),
    "SBX PPO": ("sbx", "sbx", "ppo"),
    "SBX SAC": ("sbx", "sbx", "sac"),
}
CHECK_EVERY = 20_000
TRIAL_STEPS = 12_000


def run_natac(task, seed, steps):
    with tempfile.TemporaryDirectory() as run:
        natac("train", task, "--steps", 1, "--out", run)  # Fills the compilation cache.
        flags = ("--steps", steps, "--seed", seed, "--eval-every", CHECK_EVERY // Nac.batch_size)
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


def launch(name, task, **request):
    library, module, algo = PEERS[name]
    return peers.run(library, "online.py", module=module, algo=algo, task=task, **request)


@cache
def fastest_setup(name, task):
    """Of both vector environments, with one torch thread or two. Trying also warms SBX's cache."""

    def learning_seconds(setup):
        trial = {"steps": TRIAL_STEPS, "seconds": math.inf, "check_every": TRIAL_STEPS // 2}
        halfway, end = launch(name, task, seed=0, **trial, **setup)[0]["points"]
        return end["seconds"] - halfway["seconds"]

    choices = product(("DummyVecEnv", "SubprocVecEnv"), (1, 2) if "SB3" in name else (1,))
    return min(({"vector": x, "threads": n} for x, n in choices), key=learning_seconds)


def run_peer(name, task, seed, steps, seconds=math.inf):
    setup = fastest_setup(name, task)
    print(f"{name} on {task}: {setup}", flush=True)
    request = {"seed": seed, "steps": steps, "seconds": seconds, "check_every": CHECK_EVERY}
    result, whole = launch(name, task, **request, **setup)
    *points, last = result["points"]
    return [*points, last | {"seconds": whole - result["paused"]}]
