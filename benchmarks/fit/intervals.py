"""Do the intervals for outcomes, single actions and groups hold the truth? Is `test_size` right?

With weights, rows were kept by their reward. With gaps, a third of the results are missing, by the
state and the action.
"""

import argparse
import tempfile

import numpy as np
import polars as pl
from scipy.special import expit
from scipy.stats import ttest_ind

import natac
from benchmarks.fit.outcome_logs import ACTIONS, OUTCOMES, Offers
from benchmarks.runner import Results, markdown

KINDS = ["plain", "weights", "gaps", "episodes"]
ROWS, EPISODES, TESTS = 2000, 800, 200


def damaged(world, kind):
    """The log, and the flags that it needs."""
    rng = np.random.default_rng([world.seed, 2])
    if kind == "weights":
        log = world.log(2 * ROWS)
        kept = np.where(log["reward"] > log["reward"].median(), 0.8, 0.2)
        return log.with_columns(w=1 / kept).filter(rng.random(len(log)) < kept), {"weight": "w"}
    log = world.log(EPISODES if kind == "episodes" else ROWS)
    if kind != "gaps":
        return log, {}
    ranks = log[:, 1 + world.seed % 5].rank().to_numpy() / len(log)
    lost = rng.random(len(log)) < expit(
        -1.05 + 3 * (ranks - 0.5) + (log["action"] == "visit").to_numpy()
    )
    return log.with_columns(pl.when(~pl.Series(lost)).then(pl.col(OUTCOMES))), {"incomplete": True}


def power(world, policy, size, rng):
    """The share of simulated live tests in which Welch's test finds the policy ahead."""
    people = rng.integers(len(world.table), size=20_000)
    sides = [
        world.play(people, own, rng)
        .group_by("episode")
        .agg(pl.sum("reward"))
        .sort("episode")["reward"]
        for own in (policy, world.logging_policy)
    ]
    tested = ttest_ind(*(rng.choice(x, (TESTS, size // 2)) for x in sides), axis=1, equal_var=False)
    return np.mean((tested.pvalue < 0.05) & (tested.statistic > 0))


def measure(kind, seed):
    world = Offers(seed, 4 if kind == "episodes" else 1)
    log, flags = damaged(world, kind)
    with tempfile.TemporaryDirectory() as folder:
        run = natac.fit(
            log, outcomes=OUTCOMES[1:], by=world.label, out=folder, **world.options, **flags
        )
    result, policy = run.result, world.acting(run.policy)
    new, old = world.values(policy), world.values(world.logging_policy)
    pairs = {"gain": [(result["gain"], np.mean(new[0] - old[0]))], "outcomes": []}
    for name, ours, theirs in zip(
        OUTCOMES[1:], new[1:].mean(axis=1), old[1:].mean(axis=1), strict=True
    ):
        found = result["outcomes"][name]
        pairs["outcomes"] += [
            (found["policy"], ours),
            (found["logged"], theirs),
            (found["change"], ours - theirs),
        ]
    pairs["actions"] = [
        (x, world.values(world.always(ACTIONS.index(x["action"])))[0].mean())
        for x in result["actions"]
    ]
    labels = world.table[world.label].to_numpy()[world.tested]
    pairs["groups"] = [
        (x["gain"], (new[0] - old[0])[labels == x["group"]].mean())
        for x in result["groups"]
        if x["gain"]
    ]
    found = {}
    for name, own in pairs.items():
        found[name] = len(own)
        found[f"{name}_covered"] = sum(int(x["low"] <= truth <= x["high"]) for x, truth in own)
    size, found["power"], found["power_at_true_gain"] = result["test_size"], None, None
    if size:
        at_truth = round(size * (result["gain"]["value"] / pairs["gain"][0][1]) ** 2)
        rng = np.random.default_rng([seed, 3])
        found["power"], found["power_at_true_gain"] = (
            power(world, policy, x, rng) for x in (size, at_truth)
        )
    return found | {"test_size": size}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0, help="tuning used 1000 and up")
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--results", default="intervals.csv")
    args = parser.parse_args()
    results, seeds = (
        Results(args.results, "kind", "seed"),
        range(args.first_seed, args.first_seed + args.logs),
    )
    results.fill(
        measure, [(kind, seed) for seed in seeds for kind in args.kinds], in_processes=True
    )
    table = (
        results.frame()
        .group_by("kind", maintain_order=True)
        .agg(
            pl.len().alias("logs"),
            *(
                pl.format("{} of {}", pl.sum(f"{x}_covered"), pl.sum(x)).alias(x)
                for x in ("gain", "outcomes", "actions", "groups")
            ),
            pl.col("power", "power_at_true_gain").mean().round(2),
            pl.col("power_at_true_gain").is_between(0.7, 0.9).sum().alias("from 70 to 90%"),
        )
    )
    print(markdown(table.columns, table.rows()))


if __name__ == "__main__":
    main()
