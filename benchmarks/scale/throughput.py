"""Steps per second of a whole `natac train` command, as a share of bare `env.step`.

The bare rate is that of two processes taking random actions drawn beforehand. A shared machine's
speed drifts by a third within a minute, so the command is paused every two seconds to measure that
rate, and the pauses are left out of its time. Run nothing else meanwhile.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import cycle
from statistics import mean

import gymnasium as gym

from benchmarks.command import measured, natac


@cache
def random_play(task):
    env = gym.make(task)
    env.reset(seed=0)
    return env, cycle([env.action_space.sample() for _ in range(5000)])


def bare_rate(task, seconds=0.5):
    env, actions = random_play(task)
    steps, began = 0, time.perf_counter()
    while steps % 100 or time.perf_counter() - began < seconds:
        steps += 1
        if any(env.step(next(actions))[2:4]):
            env.reset()
    return steps / (time.perf_counter() - began)


def measure_bare(pool, task, rates):
    rates.append(sum(pool.map(bare_rate, [task, task])))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["Hopper-v5", "HalfCheetah-v5"])
    parser.add_argument("--steps", default="1M")
    args = parser.parse_args()
    print("| task | seconds | steps/s | bare | share | MB at ¼, ¾, peak | return |")
    print("|---|---|---|---|---|---|---|")
    for task in args.tasks:
        with tempfile.TemporaryDirectory() as run, ProcessPoolExecutor(2) as pool:
            natac(
                "train", task, "--algo", "nac", "--steps", 1, "--out", run
            )  # Fills the compilation cache.
            flags, bare = ("--steps", args.steps, "--workers", 2, "--out", run, "--overwrite"), []
            in_pauses = partial(measure_bare, pool, task, bare)
            result, seconds, memory = measured(
                "train", task, "--algo", "nac", *flags, in_pauses=in_pauses
            )
        rate, quarter = result["steps"] / seconds, len(memory) // 4
        print(
            f"| {task} | {seconds:.0f} | {rate:,.0f} | {mean(bare):,.0f} "
            f"| {rate / mean(bare):.0%} "
            f"| {memory[quarter]:.0f}, {memory[3 * quarter]:.0f}, {max(memory):.0f} "
            f"| {result['return_mean']:,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
