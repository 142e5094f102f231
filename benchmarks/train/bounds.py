"""`train` within bounds, with default settings: robots, random MDPs, a queue, and the time it adds.

Tuning may use Hopper and HalfCheetah, and seeds from 100. What results/train_bounds.csv holds is
not run again.
"""

import argparse
import os
import tempfile
import time
from functools import partial
from itertools import product

import numpy as np
import polars as pl

import natac
from benchmarks.peers.bounded import RandomMdp, ServiceLevel, SpeedLimit
from benchmarks.peers.operations import FIXED_STAFFING
from benchmarks.runner import Results, markdown, number

RESULTS = Results("train_bounds.csv", "part", "task", "seed")
OMNISAFE = {"Hopper": 1716, "HalfCheetah": 2965, "Walker2d": 3207, "Ant": 3262}
"""Its best on-policy returns after 10M steps (Ji et al., *OmniSafe*)."""
SPEEDING, WAITING_HOURS = 25, 60
UNITS = {"hours": 1.0, "minutes": 60.0}
FRESH = 10_000


def trained(env, steps, seed, out, **options):
    return natac.train(env, steps=steps, seed=seed, workers=1, out=out, overwrite=True, **options)


def played(player, env, key, episodes):
    result = natac.evaluate(player, env=env, episodes=episodes, track=key, seed=FRESH)
    return result["return_mean"], result["outcomes"][key]["total"]


def speed(robot, seed, out):
    env = partial(SpeedLimit, robot)
    run = trained(env, 1_000_000, seed, out, at_most={"cost": SPEEDING})
    value, cost = played(run, env, "cost", 30)
    return value, OMNISAFE[robot], value / OMNISAFE[robot], cost / SPEEDING


def mdp(costs, seed, out):
    """Each seed has its own MDP. The way is from the uniform policy's return to the optimum."""
    world = RandomMdp(seed, int(costs))
    run = trained(
        partial(RandomMdp, seed, int(costs)), 1_000_000, seed, out, at_most=world.bounds()
    )
    policy = run.policy.probabilities(np.arange(world.STATES))
    if run.policy.greedy_by_default:
        policy = np.eye(world.ACTIONS)[policy.argmax(axis=1)]
    value, *totals = world.totals(policy)
    best = world.totals(world.best(world.rewards, world.bounds()))[0]
    uniform = world.totals(np.full_like(policy, 1 / world.ACTIONS))[0]
    worst = max(np.divide(totals, list(world.bounds().values())))
    return value, best, (value - uniform) / (best - uniform), worst


def queue(unit, seed, out):
    env, bound = partial(ServiceLevel, UNITS[unit]), WAITING_HOURS * UNITS[unit]
    run = trained(env, 200_000, seed, out, at_most={"waiting": bound})
    value, waiting = played(run, env, "waiting", 500)
    fixed = (played(rule, env, "waiting", 50) for rule in FIXED_STAFFING)
    best = max(value for value, waiting in fixed if waiting <= bound)
    return value, best, best / value, waiting / bound


def seconds(task, seed, out):
    """CPU time with a bound and without, the final scoring included. Each is compiled first."""
    env, key, bound, steps = {
        "Hopper": (partial(SpeedLimit, "Hopper"), "cost", SPEEDING, 100_000),
        "queue": (ServiceLevel, "waiting", WAITING_HOURS, 200_000),
    }[task]

    def timed(**options):
        trained(env, steps, seed, out, callback=lambda row: row["steps"] < 12_000, **options)
        began = time.process_time()
        trained(env, steps, seed, out, **options)
        return time.process_time() - began

    bounded, free = timed(at_most={key: bound}), timed()
    return bounded, free, bounded / free, 0


PARTS = {
    "speed": (speed, OMNISAFE),
    "mdp": (mdp, ("1", "2")),
    "queue": (queue, UNITS),
    "time": (seconds, ("Hopper", "queue")),
}


def measure(part, task, seed):
    with tempfile.TemporaryDirectory() as folder:
        figures = PARTS[part][0](task, seed, folder)
    names = "value", "reference", "share", "of_bound"
    return {name: round(float(x), 3) for name, x in zip(names, figures, strict=True)}


def table(results):
    def cells(key, own):
        values, totals = " / ".join(map(number, own["value"])), own["of_bound"]
        totals = " / ".join(f"{x:.0%}" for x in totals) if key[0] != "time" else ""
        return [*key, values, number(own["reference"].mean()), f"{own['share'].mean():.0%}", totals]

    header = ["part", "task", "each seed", "reference", "share", "the total, of its bound"]
    groups = results.sort("part", "seed").group_by("part", "task", maintain_order=True)
    return markdown(header, (cells(*group) for group in groups))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--tasks", nargs="*", help="only these")
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, one core each")
    args = parser.parse_args()
    os.environ["NPROC"] = "1"
    jobs = [
        (part, task, seed)
        for seed, part in product(args.seeds, args.parts)
        for task in PARTS[part][1]
        if task in (args.tasks or [task])
    ]
    RESULTS.fill(measure, jobs, args.jobs, in_processes=True)
    print(table(RESULTS.frame(task=pl.String)))


if __name__ == "__main__":
    main()
