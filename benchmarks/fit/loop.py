"""Ten rounds of act, log and refit on real tables, beside Vowpal Wabbit (pip install vowpalwabbit).

The action guesses a row's class, and earns 1 if it is right. The first round is random, and natac
is not told so. Both learners see the same rows, and each learns from a round only once it is over.
"""

import argparse
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import natac
from benchmarks.fit.table_logs import HELD_OUT, TUNED, table
from benchmarks.runner import Results, markdown
from natac.logs.columns import Columns
from natac.logs.read import open_log
from natac.offline import fit as offline
from natac.offline.settings import Nac
from natac.policies.tables.fitted import FittedPolicy

ROUNDS, ROWS = 10, 1000
EXPLORE = 0.05
"""As Vowpal Wabbit does by default."""
TABLES = {
    x: (TUNED | HELD_OUT)[x]
    for x in ("diamonds", "working wives", "storms", "hotel bookings", "crashes")
}
TABLES["mothers"] = table("AER", "Fertility", "morekids")
SET_UPS = {"epsilon": "--epsilon 0.05", "cover": "--cover 3", "squarecb": "--squarecb"}


def rounds_of(task, seed):
    order = np.random.default_rng([seed, 0]).permutation(len(task.classes))
    return np.split(order[: ROUNDS * ROWS], ROUNDS)


def fitted(parts):
    with tempfile.TemporaryDirectory() as folder:
        return natac.fit(parts, one_step=True, out=folder)


def without_verdict(parts):
    """The very policy that `fit` saves, in a third of the time."""
    with (
        open_log(parts, Columns(one_step=True), seed=0) as opened,
        mock.patch.object(offline, "training_folds", lambda log: [list(log.folds)]),
    ):
        learned = offline.fit(opened.log, Nac(), seed=0)
    model = learned.model.with_gaps(opened.schema.missing_codes, learned.sample.rows.states)
    return natac.Run(Path(), FittedPolicy(model, opened.schema), {})


def natac_rounds(task, rounds, seed, pay, fit):
    """Each round's table with its rewards, and the run that chose its actions, if one did."""
    parts, rng = [], np.random.default_rng([seed, 1])
    for number, rows in enumerate(rounds):
        if run := fit(parts) if parts else None:
            acted = natac.act(run, task.states[rows], explore=EXPLORE, seed=seed * ROUNDS + number)
        else:
            acted = task.states[rows].with_columns(
                action=rng.integers(task.actions, size=len(rows))
            )
        parts.append(acted.with_columns(reward=pay(rows, acted["action"].to_numpy())))
        yield parts[-1], run


def vowpal_rewards(task, rounds, set_up, seed):
    """Numbers are standardised, and given again as their deciles, so that its lines can bend."""
    import vowpalwabbit

    columns = []
    for n, cells in enumerate(task.states[np.concatenate(rounds)]):
        is_amount = cells.dtype.is_numeric() and cells.n_unique() > 10
        codes = cells.rank("min") * 10 // (len(cells) + 1) if is_amount else cells.rank("dense")
        columns.append([f"c{n}={code}" for code in codes])
        if cells.dtype.is_numeric():
            scaled = ((cells - cells.mean()) / (cells.std() or 1)).fill_nan(0).fill_null(0)
            columns.append([f"q{n}:{x:.4f}" for x in scaled])
    states = iter("shared |s " + " ".join(row) for row in zip(*columns, strict=True))
    learner = vowpalwabbit.Workspace(f"--cb_explore_adf -q sa --quiet {SET_UPS[set_up]}")
    rng, rewards = np.random.default_rng([seed, 2]), []
    for rows in rounds:
        played = []
        for right in task.classes[rows]:
            lines = [next(states), *(f"|a {action}" for action in range(task.actions))]
            odds = np.array(learner.predict(lines))
            action = rng.choice(task.actions, p=odds / odds.sum())
            rewards.append(int(action == right))
            lines[1 + action] = f"0:{-rewards[-1]}:{odds[action]} {lines[1 + action]}"
            played.append(lines)
        for lines in played:
            learner.learn(lines)
    return sum(rewards)


def measure(name, seed):
    task = TABLES[name]()
    rounds = rounds_of(task, seed)
    played = natac_rounds(
        task, rounds, seed, lambda rows, action: 1 * (action == task.classes[rows]), without_verdict
    )
    peers = {set_up: vowpal_rewards(task, rounds, set_up, seed) for set_up in SET_UPS}
    return {"natac": sum(part["reward"].sum() for part, _ in played), **peers}


def measure_nothing_to_gain(name, seed):
    """The reward is whether the row is of the commonest class, whatever the action."""
    task = TABLES[name]()
    is_usual = 1 * (task.classes == np.bincount(task.classes).argmax())
    task.classes = task.classes % 2
    played = natac_rounds(task, rounds_of(task, seed), seed, lambda rows, _: is_usual[rows], fitted)
    verdicts = [run.result["verdict"] for _, run in played if run]
    return {"rounds": len(verdicts), "better": verdicts.count("better")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[2], help="trials used 0, 1 and 1000 up"
    )
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=TABLES)
    parser.add_argument("--nothing-to-gain", action="store_true")
    parser.add_argument("--results")
    args = parser.parse_args()
    name = args.results or ("loop_nothing_to_gain.csv" if args.nothing_to_gain else "loop.csv")
    results, jobs = (
        Results(name, "table", "seed"),
        [(x, y) for y in args.seeds for x in args.tables],
    )
    results.fill(
        measure_nothing_to_gain if args.nothing_to_gain else measure, jobs, in_processes=True
    )
    found = results.frame().group_by("table", maintain_order=True).agg(pl.exclude("seed").sum())
    print(markdown(found.columns, found.rows()))


if __name__ == "__main__":
    main()
