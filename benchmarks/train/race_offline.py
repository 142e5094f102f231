"""One fit from a log, natac's or d3rlpy's, as points of (updates, seconds, true value).

Start-up and reading the log count. Valuing a policy does not.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import natac
from benchmarks import command, peers
from benchmarks.fit.known_logs import cartpole_log, icu_sepsis, policy_table

PEERS = {"d3rlpy CQL": "CQL", "d3rlpy BCQ": "BCQ", "d3rlpy BC": "BC"}
TRIAL_UPDATES = 1_000


class Sepsis:
    """Valued exactly, by the survival rate."""

    def __init__(self, seed):
        table, clinicians = icu_sepsis()
        self.log = table.log(clinicians, 10_000, seed, limit=500)
        self.truth = table.mdp(1 - 1e-9)
        self.shape = {"states": self.truth.states, "actions": self.truth.actions}
        self.observations = self.log.select("state").to_numpy()

    def value_of_run(self, run):
        return self.truth.value(policy_table(natac.load(run).policy, self.truth))

    def value_of_outcome(self, actions):
        return self.truth.value(np.eye(self.truth.actions)[actions])


class CartPole:
    """Valued by 20 episodes in the simulator."""

    def __init__(self, seed):
        self.log = cartpole_log(200, seed)
        self.shape = {"states": 0, "actions": 2, "task": "CartPole-v1"}
        self.observations = self.log.select("^obs_.*$").to_numpy().astype(np.float32)

    def value_of_run(self, run):
        return natac.evaluate(run, env="CartPole-v1")["return_mean"]

    def value_of_outcome(self, mean_return):
        return mean_return


LOGS = {"ICU-Sepsis": Sepsis, "CartPole log": CartPole}


def run_natac(task, seed):
    problem = LOGS[task](seed)
    with tempfile.TemporaryDirectory() as folder:
        log, run = Path(folder, "log.csv"), Path(folder, "run")
        problem.log.write_csv(log)
        began = time.perf_counter()
        command.natac("fit", log, "--seed", seed, "--out", run)
        seconds = time.perf_counter() - began
        return [{"steps": 0, "seconds": seconds, "return": problem.value_of_run(run)}]


def launch(name, problem, **request):
    # Each of these logs' episodes runs to its own end.
    last_rows = problem.log.select(pl.col("episode").is_last_distinct()).to_series()
    with tempfile.TemporaryDirectory() as folder:
        log = f"{folder}/log.npz"
        np.savez(
            log,
            observations=problem.observations,
            actions=problem.log["action"].to_numpy(),
            rewards=problem.log["reward"].cast(pl.Float32).to_numpy(),
            terminals=last_rows.cast(pl.Float32).to_numpy(),
        )
        request |= problem.shape
        return peers.run("d3rlpy", "offline.py", algo=PEERS[name], log=log, **request)[0]


def fastest_pace(name, task, seed):
    """With one torch thread or two."""

    def pace(threads):
        first, *_, last = launch(name, problem, seed=seed, updates=TRIAL_UPDATES, threads=threads)
        return peers.pace(first, last)

    problem = LOGS[task](seed)
    return max(map(pace, (1, 2)), key=lambda x: x["steps_per_second"])


def untimed_curve(name, task, seed, updates):
    problem = LOGS[task](seed)
    return [
        {"steps": x["steps"], "seconds": None, "return": problem.value_of_outcome(x["outcome"])}
        for x in launch(name, problem, seed=seed, updates=updates, threads=1)
    ]
