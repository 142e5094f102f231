"""`fit --amount` on twelve logs of robots, beside cloning, the log's best tenth and d3rlpy.

Cloning is the network that natac fits to the logged actions before it tilts it. d3rlpy gets ten
times natac's CPU time. What results/robots.csv holds is not run again.
"""

import argparse
import os
import tempfile
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
import polars as pl

import natac
from benchmarks import peers
from benchmarks.fit.robot_logs import KINDS, ROBOTS, TUNED_ON, log_path, returns_in
from benchmarks.runner import Results, markdown

RESULTS = Results("robots.csv", "log", "method", "seed")
LOGS = [f"{robot}-{kind}" for robot, kind in product(ROBOTS, KINDS)]
RACED = ["HalfCheetah-replay", "Walker2d-medium", "Hopper-mixed", "Ant-medium"]
PEERS = ("IQL", "TD3PlusBC")
EPISODES, HEAD_START = 10, 10


def played(policy, task, seed):
    """The episodes that the peers play, side by side."""
    envs = gym.make_vec(task, EPISODES, "sync")
    observations = envs.reset(seed=10_000 + 100 * seed)[0]
    totals, is_on = np.zeros(EPISODES), np.ones(EPISODES, bool)
    while is_on.any():
        observations, rewards, terminated, truncated, _ = envs.step(policy.act(observations))
        totals += is_on * rewards
        is_on &= ~(terminated | truncated)
    return round(totals.mean())


def ours(path, task, seed):
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        policy = natac.fit(path, amount=True, seed=seed, out=folder).policy
        cpu, score = round(time.process_time() - began), played(policy, task, seed)
        heads = policy.model.heads
        policy.model = policy.model._replace(heads=heads._replace(learned=heads.behaviour))
        return {"return": score, "cpu": cpu, "updates": "", "clone": played(policy, task, seed)}


def theirs(path, task, log, method, seed):
    rows = pl.read_parquet(path).drop_nulls("reward")
    is_last = (rows["episode"] != rows["episode"].shift(-1)).fill_null(True)
    arrays = {
        "observations": rows.select("^obs_.*$").to_numpy().astype("f"),
        "actions": rows.select("^action_.*$").to_numpy().astype("f"),
        "rewards": rows["reward"].to_numpy().astype("f"),
        "terminals": rows["terminated"].to_numpy(),
        "timeouts": (is_last & ~rows["terminated"]).to_numpy(),
    }
    seconds = HEAD_START * RESULTS.frame().filter(log=log, method="natac")["cpu"].mean()
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **arrays)
        job = {"log": file.name, "algo": method, "task": task, "seed": seed, "episodes": EPISODES}
        return peers.run("d3rlpy", "offline_amounts.py", seconds=seconds, **job)[0]


def measure(out, suite, log, method, seed):
    robot, kind = log.split("-")
    path, task = log_path(robot, kind, out, suite), f"{robot}-v5"
    if method == "natac":
        return ours(path, task, seed)
    if method in PEERS:
        return theirs(path, task, log, method, seed)
    returns = np.sort(returns_in(path))
    share = returns[-len(returns) // 10 :] if method == "best tenth" else returns
    return {"return": round(share.mean()), "cpu": "", "updates": "", "clone": ""}


def table(results):
    def cells(log):
        def mean(method, column="return"):
            found = results.filter(log=log, method=method)[column].cast(float).mean()
            return "" if found is None else f"{found:,.0f}"

        name = log if log.startswith(TUNED_ON) else f"**{log}**"
        own = mean("natac", "clone"), mean("natac"), mean("natac", "cpu")
        return [name, mean("log"), mean("best tenth"), *own, *map(mean, PEERS)]

    header = ["log", "its mean", "its best tenth", "cloning", "natac", "CPU-s", "IQL", "TD3+BC"]
    return markdown(header, map(cells, LOGS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", nargs="*", choices=LOGS, default=LOGS, metavar="LOG")
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, one core each")
    parser.add_argument("--out", type=Path, default=Path("runs/robot-logs"))
    parser.add_argument("--suite", type=Path, default=Path("runs/suite"), help="has the experts")
    args = parser.parse_args()
    os.environ["NPROC"] = "1"
    fill = partial(RESULTS.fill, partial(measure, args.out, args.suite))
    fill([(log, method, 0) for log in args.logs for method in ("log", "best tenth")])
    fill([(x, "natac", seed) for seed in args.seeds for x in args.logs], args.jobs, True)
    fill([(x, peer, 0) for x in RACED if x in args.logs for peer in args.peers], args.jobs)
    print(table(RESULTS.frame()))


if __name__ == "__main__":
    main()
