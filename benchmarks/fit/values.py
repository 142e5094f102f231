"""The true value of what `fit` learns with default settings, as the mean of several logs.

The logs have no propensities. The ICU-Sepsis rows need `pip install --no-deps icu-sepsis`.
"""

import argparse
import tempfile
import warnings
from statistics import mean

import natac
from benchmarks.fit.known_logs import Table, cartpole_log, icu_sepsis, policy_table


def fitted(log):
    with tempfile.TemporaryDirectory() as folder:
        return natac.fit(log, out=folder)


def tabular(table, logger, episodes, limit, gamma=0.99):
    truth = table.mdp(gamma)
    runs = [fitted(table.log(logger, episodes, seed, limit)) for seed in range(5)]
    values = [truth.value(policy_table(run.policy, truth)) for run in runs]
    return truth.value(logger), values, truth.optimal_value(), runs


def frozen_lake():
    table = Table.of("FrozenLake-v1")
    return tabular(table, table.mdp(0.99).uniform_policy(), 10_000, limit=100)


def taxi():
    table = Table.of("Taxi-v4")
    mdp = table.mdp(0.99)
    return tabular(table, (mdp.optimal_policy() + mdp.uniform_policy()) / 2, 2000, limit=200)


def sepsis(episodes):
    """Fitted at γ = 0.99, and valued by the survival rate."""
    return tabular(*icu_sepsis(), episodes, limit=500, gamma=1 - 1e-9)


def cartpole():
    logs = [cartpole_log(200, seed) for seed in range(20)]
    runs = list(map(fitted, logs))
    values = [natac.evaluate(run, env="CartPole-v1")["return_mean"] for run in runs]
    return mean(len(log) / 200 for log in logs), values, 500, runs


TASKS = {
    "frozenlake": (frozen_lake, 0.48),
    "taxi": (taxi, 5.8),
    "sepsis-10k": (lambda: sepsis(10_000), 0.805),
    "sepsis-100k": (lambda: sepsis(100_000), 0.84),
    "cartpole": (cartpole, 480),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    warnings.simplefilter("ignore", natac.NatacWarning)
    print("| log | logged | each log | mean | target | optimum | `better` | seconds |")
    print("|---|---|---|---|---|---|---|---|")
    for name in parser.parse_args().tasks:
        task, target = TASKS[name]
        logged, values, optimum, runs = task()
        better = sum(run.result["verdict"] == "better" for run in runs)
        print(
            f"| {name} | {logged:.3g} | {' / '.join(f'{value:.3g}' for value in values)} "
            f"| {mean(values):.4g} | {target} | {optimum:.3g} | {better} of {len(runs)} "
            f"| {mean(run.result['seconds'] for run in runs):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
