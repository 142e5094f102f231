"""Steps per second of a whole `natac train` command, as a share of bare `env.step`.

The bare rate is that of two processes taking random actions drawn beforehand. It is measured
before and after the command, since a shared machine's speed drifts. Run nothing else meanwhile.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from statistics import mean

import gymnasium as gym
from command import measured, natac


def bare_rate(task, seconds=15):
    env = gym.make(task)
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(5000)]
    began = time.perf_counter()
    for steps, action in enumerate(cycle(actions), 1):
        if any(env.step(action)[2:4]):
            env.reset()
        if steps % 100 == 0 and (elapsed := time.perf_counter() - began) > seconds:
            return steps / elapsed
    raise AssertionError


def two_bare_processes(task):
    with ProcessPoolExecutor(2) as pool:
        return sum(pool.map(bare_rate, [task, task]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["Hopper-v5", "HalfCheetah-v5"])
    parser.add_argument("--steps", default="1M")
    args = parser.parse_args()
    print("| task | seconds | steps/s | bare, before and after | share | MB at ¼, ¾, peak |")
    print("|---|---|---|---|---|---|")
    for task in args.tasks:
        with tempfile.TemporaryDirectory() as run:
            natac("train", task, "--steps", 1, "--out", run)  # Fills the compilation cache.
            before = two_bare_processes(task)
            flags = ("--steps", args.steps, "--workers", 2, "--out", run, "--overwrite")
            result, seconds, memory = measured("train", task, *flags)
            after = two_bare_processes(task)
        rate, quarter = result["steps"] / seconds, len(memory) // 4
        print(
            f"| {task} | {seconds:.0f} | {rate:,.0f} | {before:,.0f}, {after:,.0f} "
            f"| {rate / mean([before, after]):.0%} "
            f"| {memory[quarter]:.0f}, {memory[3 * quarter]:.0f}, {max(memory):.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
