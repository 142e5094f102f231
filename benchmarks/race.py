"""natac beside its peers, one run at a time on the same cores. Run nothing else meanwhile.

It installs the peers under runs/peers: point pip at a CPU build of torch, or it fetches CUDA. Each
finished run adds its points to results/race.csv and is not run again: delete rows to redo them.
Then it rewrites its tables in docs/performance.md.
"""

import argparse
import re
from itertools import product
from pathlib import Path

import polars as pl
import race_offline
import race_online
import race_tables as tables
from race_tables import ON_POLICY, SEEDS, TASKS

HERE = Path(__file__).parent
SHORT_TASK = "CartPole-v1"
CONTENDERS = {
    SHORT_TASK: ("natac", *ON_POLICY),
    **dict.fromkeys(race_offline.LOGS, ("natac", *race_offline.PEERS)),
    **dict.fromkeys(TASKS, ("natac", *race_online.PEERS)),
}
COLUMNS = pl.Schema(
    {"task": str, "name": str, "seed": int, "steps": int, "seconds": float, "return": float}
)
D3RLPY_UPDATES = 100_000  # As in its tutorials.


def read_points(path):
    return pl.read_csv(path, schema=COLUMNS) if path.exists() else pl.DataFrame(schema=COLUMNS)


def run(task, name, seed, points, share):
    if task in race_offline.LOGS:
        if name == "natac":
            return race_offline.run_natac(task, seed)
        return race_offline.run_peer(name, task, seed, round(share * D3RLPY_UPDATES))
    steps = round(share * (100_000 if task == SHORT_TASK else 1_000_000))
    if name == "natac":
        return race_online.run_natac(task, seed, steps)
    if name in ON_POLICY:
        return race_online.run_peer(name, task, seed, steps)
    seconds = points.filter(task=task, name="natac", seed=seed)["seconds"][-1]
    return race_online.run_peer(name, task, seed, steps, seconds)


def write_tables(points, page):
    logs = list(race_offline.LOGS)
    made = {
        "returns": tables.outcomes(points, TASKS, CONTENDERS[TASKS[0]]),
        "head starts": tables.head_starts(points),
        "short task": tables.outcomes(points, [SHORT_TASK], CONTENDERS[SHORT_TASK]),
        "logs": tables.outcomes(points, logs, CONTENDERS[logs[0]]),
        "checkpoints": tables.best_checkpoints(points, logs, race_offline.PEERS),
    }
    print(*made.values(), sep="\n\n")
    if page:
        block = re.compile(r"(<!-- race: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
        text = block.sub(lambda x: f"{x[1]}{made[x[2]]}\n{x[3]}", page.read_text("utf-8"))
        page.write_text(text, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="*", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--quick", action="store_true", help="try it at 2%% length, under runs/")
    args = parser.parse_args()
    out = Path("runs/quick") if args.quick else HERE / "results"
    out.mkdir(parents=True, exist_ok=True)
    points = read_points(out / "race.csv")
    for task in args.tasks:
        # Contenders take turns, so that a drift in the machine's speed falls on all alike.
        for seed, name in product(SEEDS, CONTENDERS[task]):
            if points.filter(task=task, name=name, seed=seed).is_empty():
                new = run(task, name, seed, points, share=0.02 if args.quick else 1)
                rows = [{"task": task, "name": name, "seed": seed} | point for point in new]
                points = pl.concat([points, pl.DataFrame(rows, COLUMNS)])
                points.write_csv(out / "race.csv", float_precision=3)
    points = tables.finished(points)
    write_tables(points, None if args.quick else HERE.parent / "docs" / "performance.md")
    if points["task"].is_in(TASKS).any():
        tables.draw_curves(points, CONTENDERS[TASKS[0]], out / "race.png")


if __name__ == "__main__":
    main()
