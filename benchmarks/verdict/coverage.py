"""Can the verdict be trusted? Over 100 simulated logs each: how often the interval of
`eval --log` covers the true value, and how often `better` appears where nothing is better."""

import argparse
import tempfile
import warnings
from dataclasses import replace
from statistics import mean

import gymnasium as gym
import numpy as np

import natac
from benchmarks.fit.known_logs import Boat, Table, cartpole_log, icu_sepsis, policy_table

GAMMA = 0.99


def frozen_lake():
    """A log maker, the true value of a policy, and a log maker where actions do nothing."""
    table = Table.of("FrozenLake-v1")
    mdp = table.mdp(GAMMA)
    logger = 0.3 * mdp.optimal_policy() + 0.7 * mdp.uniform_policy()
    outcomes = ("probability", "following", "reward", "terminal")
    inert = replace(table, **{x: getattr(table, x)[:, [2, 2, 2, 2]] for x in outcomes})
    return (
        lambda seed: table.log(logger, 2000, seed, limit=100),
        lambda policy: mdp.value(policy_table(policy, mdp)),
        lambda seed: inert.log(logger, 2000, seed, limit=100),
    )


def sepsis():
    """Many actions, most of them rare."""
    table, clinicians = icu_sepsis()
    mdp = table.mdp(GAMMA)
    return (
        lambda seed: table.log(clinicians, 10_000, seed, limit=500),
        lambda policy: mdp.value(policy_table(policy, mdp)),
        None,
    )


def boat():
    return (
        lambda seed: Boat().log(300, seed),
        lambda policy: Boat().value(policy.probabilities, GAMMA),
        lambda seed: Boat(steerable=False).log(300, seed),
    )


def cartpole():
    """The new policy lives ten times as long as the logger, in states that the log barely has."""

    def value(policy):
        envs = gym.make_vec("CartPole-v1", 500)
        states, alive, total = envs.reset(seed=0)[0], np.ones(500, bool), 0.0
        for step in range(499):
            total += GAMMA**step * alive.mean()
            states, _, terminated, _, _ = envs.step(policy.predict(states)[0])
            alive &= ~terminated
        return total + alive.mean() * GAMMA**499 / (1 - GAMMA)

    return lambda seed: cartpole_log(200, seed), value, None


TASKS = {"frozenlake": frozen_lake, "sepsis": sepsis, "boat": boat, "cartpole": cartpole}


def fitted(log):
    with tempfile.TemporaryDirectory() as folder:
        return natac.fit(log, out=folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--logs", type=int, default=100)
    args = parser.parse_args()
    warnings.simplefilter("ignore", natac.NatacWarning)
    seeds = range(1, args.logs + 1)
    print("| task | true value | mean estimate | mean width | covered | true `better` ", end="")
    print("| false `better`: `eval --log`, `fit` |\n|---|---|---|---|---|---|---|")
    for name in args.tasks:
        make_log, true_value, make_inert_log = TASKS[name]()
        run = fitted(make_log(0))
        truth = true_value(run.policy)
        results = [natac.evaluate(run, log=make_log(seed)) for seed in seeds]
        found = [result["policy"] for result in results]
        false_alarms = "not run"
        if make_inert_log:
            run = fitted(make_inert_log(0))
            logs = [make_inert_log(seed) for seed in seeds]
            by_eval = sum(natac.evaluate(run, log=log)["verdict"] == "better" for log in logs)
            by_fit = sum(fitted(log).result["verdict"] == "better" for log in logs)
            false_alarms = f"{by_eval}, {by_fit}"
        print(
            f"| {name} | {truth:.3g} | {mean(x['value'] for x in found):.3g} "
            f"| {mean(x['high'] - x['low'] for x in found):.2g} "
            f"| {sum(x['low'] <= truth <= x['high'] + 1e-9 for x in found)} "
            f"| {sum(result['verdict'] == 'better' for result in results)} | {false_alarms} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
