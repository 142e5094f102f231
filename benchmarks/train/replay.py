"""nac-replay against its targets: returns, time beside SBX's SAC, memory, and an Adam actor.

Each result is a row of results/replay.csv, and is not run again: delete rows to redo them. Untimed
runs are kept under --out, and go on from their checkpoints. LunarLander needs Box2D.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import mean, median

import numpy as np

from benchmarks import peers
from benchmarks.command import measured, trained
from benchmarks.peers.tasks import WAIT_SECONDS
from benchmarks.runner import Results, number
from benchmarks.train import suite_clocks
from benchmarks.train.random_play import random_return
from benchmarks.train.suite_clocks import RELEASE
from benchmarks.train.suite_tasks import TASKS
from natac.simulators.hosts.processes import available_cores

HERE = Path(__file__).parent
RESULTS = Results("replay.csv", "part", "task", "contender", "seed")
REPLAY = ("--algo", "nac-replay")
SEEDS = range(3)

# Steps, and the return to reach.
ROBOTS = {
    "HalfCheetah-v5": (100_000, 7000),
    "Hopper-v5": (100_000, 2700),
    "Walker2d-v5": (100_000, 3300),
    "Ant-v5": (100_000, 2000),
}
TARGETS = ROBOTS | {
    "Pendulum-v1": (10_000, -200),
    "CartPole-v1": (20_000, 475),
    "LunarLander-v3": (100_000, 200),
    "Taxi-v4": (50_000, 7),
}
LONG = {"Humanoid-v5": 100_000, "HalfCheetah-v5": 1_000_000}
TIMED = ("HalfCheetah-v5", "Ant-v5")  # The cheapest simulator, and the costliest.
WITH_ADAM = ("HalfCheetah-v5", "Walker2d-v5", "Ant-v5")
SAC_PACED_BETWEEN = (11_000, 19_000)
SLOW, SLOW_TARGET, SLOW_EPISODES = "SlowPendulum-v1", -200, 20
# The run's length, and the steps between checks. Each is long enough to get there.
SLOW_RUNS = {"nac-replay": (10_000, 500), "nac": (200_000, 2000), "SBX SAC": (10_000, 500)}


def final_return(out, task, steps, seed):
    env = "benchmarks.peers.tasks:StrictTaxi-v4" if task == "Taxi-v4" else task
    flags = (*REPLAY, "--steps", steps, "--seed", seed)
    return trained(out / f"{task}-{steps}-{seed}", env, *flags)["return_mean"]


def adam_return(out, task, seed):
    script, run = HERE / "replay_adam.py", out / f"{task}-adam-{seed}"
    arguments = map(str, (script, task, TARGETS[task][0], seed, run))
    return float(subprocess.check_output([sys.executable, *arguments]).split()[-1])


def sac(task, seed, steps, **more):
    job = {"module": "sbx", "algo": "sac", "task": task, "seed": seed, "steps": steps}
    setup = {"tuned": True, "vector": "DummyVecEnv", "threads": 1}
    return peers.run("sbx", "online.py", **job, **setup, **{"checks": []} | more)


def whole_command(contender, task):
    flags = (*REPLAY, "--steps", str(TARGETS[task][0]))
    return suite_clocks.whole_command(contender, TASKS[task.removesuffix("-v5")], *flags)["seconds"]


def sac_at_its_pace(task):
    """Seconds to train, along the line through two points after its updates have begun."""
    early, late = SAC_PACED_BETWEEN
    line = peers.pace(*sac(task, 0, late, checks=[early])[0]["points"])
    return line["start_seconds"] + TARGETS[task][0] / line["steps_per_second"]


def seconds_on_a_slow_simulator(contender, seed):
    """Until the greedy policy first scores the target, on the plain task and off the clock."""
    steps, every = SLOW_RUNS[contender]
    if contender == "SBX SAC":
        checks = {"checks": list(range(every, steps, every)), "check_episodes": SLOW_EPISODES}
        scoring = {"scored_on": "Pendulum-v1", "enough": SLOW_TARGET}
        last = sac(SLOW, seed, steps, **checks, **scoring)[0]["points"][-1]
        return last["seconds"] if last["return"] >= SLOW_TARGET else math.inf
    job = {"task": "Pendulum-v1", "seed": seed, "steps": steps, "every": every}
    job |= {"enough": SLOW_TARGET, "check_episodes": SLOW_EPISODES, "options": {"algo": contender}}
    env = "Pendulum-v1" if contender == "nac" else f"benchmarks.peers.tasks:{SLOW}"
    last = peers.run(None, HERE.resolve() / "watched.py", env=env, **job)[0]["points"][-1]
    if last["return"] < SLOW_TARGET:
        return math.inf
    taken, seconds = last["steps"], last["seconds"]
    # The waits change nothing that nac learns, so they alone are a floor under its time.
    return taken * WAIT_SECONDS / available_cores() if contender == "nac" else seconds


@cache
def memory():
    """MB, of all the command's processes. Few updates fill the buffer sooner, and take no less."""
    with tempfile.TemporaryDirectory() as run:
        flags = ("--steps", "1M", "--updates-per-step", 0.05, "--out", run)
        samples = measured("train", "Hopper-v5", *REPLAY, *flags)[2]
    tenths = [median(part) for part in np.array_split(samples, 10)]
    return {"peak": max(samples), "second tenth": tenths[1], "last tenth": tenths[-1]}


def jobs(out):
    """Each row's key, and how to measure its value. Every task's first seed comes first."""
    for seed in SEEDS:
        for task, (steps, _) in TARGETS.items():
            yield (
                ("returns", task, "nac-replay", seed),
                partial(final_return, out, task, steps, seed),
            )
    for task in TARGETS:
        yield ("returns", task, "random", 0), partial(random_return, task)
    for task in WITH_ADAM:
        yield ("adam", task, "Adam actor", 0), partial(adam_return, out, task, 0)
    for task, steps in LONG.items():
        yield ("long", task, "nac-replay", 0), partial(final_return, out, task, steps, 0)
    for contender in ("peak", "second tenth", "last tenth"):
        yield ("memory", "Hopper-v5", contender, 0), lambda x=contender: memory()[x]
    for task in TIMED:
        yield ("clocks", task, "nac-replay", 0), partial(whole_command, "natac", task)
        yield (
            ("clocks", task, f"nac-replay at {RELEASE}", 0),
            partial(whole_command, "release", task),
        )
        yield ("clocks", task, "SBX SAC", 0), partial(sac_at_its_pace, task)
    for seed in SEEDS:
        for contender in (x for x in SLOW_RUNS if x != "SBX SAC" or not seed):
            yield (
                ("slow", SLOW, contender, seed),
                partial(seconds_on_a_slow_simulator, contender, seed),
            )


def stored():
    return {
        (*key, int(seed)): float(value) for *key, seed, value in map(dict.values, RESULTS.rows())
    }


def print_tables(results):
    grouped = {}
    for (*row, _), value in sorted(results.items()):
        grouped.setdefault(tuple(row), []).append(value)
    print("| part | task | contender | each seed | mean | target |\n|---|---|---|---|---|---|")
    for (part, task, contender), values in grouped.items():
        target = number(TARGETS[task][1]) if (part, contender) == ("returns", "nac-replay") else ""
        cells = part, task, contender, " / ".join(map(number, values)), number(mean(values)), target
        print(f"| {' | '.join(cells)} |")
    low = [
        value < (random + target) / 2
        for task, (_, target) in TARGETS.items()
        for random in grouped.get(("returns", task, "random"), [])
        for value in grouped.get(("returns", task, "nac-replay"), [])
    ]
    print(f"\n{sum(low)} of {len(low)} runs ended under half-way from random play to their target.")


def main():
    parts = list(dict.fromkeys(key[0] for key, _ in jobs(Path())))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("--tasks", nargs="*", help="only these")
    parser.add_argument("--seeds", nargs="*", type=int, default=list(SEEDS))
    parser.add_argument("--out", type=Path, default=Path("runs/replay"))
    args = parser.parse_args()
    for key, measure in jobs(args.out):
        part, task, _, seed = key
        wanted = part in args.parts and task in (args.tasks or [task]) and seed in args.seeds
        if wanted and key not in stored():
            RESULTS.add(key, {"value": f"{measure():.1f}"})
    print_tables(stored())


if __name__ == "__main__":
    main()
