"""Time and peak memory of a whole `natac fit` command on large logs. Run nothing else meanwhile."""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import softmax

from benchmarks.command import measured
from benchmarks.fit.known_logs import Boat, draw, icu_sepsis
from benchmarks.verdict.confounded_logs import columns, normal_columns

EPISODES_PER_FILE = {"sepsis": 108_000, "boat": 100_000}
"""About a million rows."""


def sepsis(episodes, seed):
    table, clinicians = icu_sepsis()
    # In parts, since a draw holds a row of 716 outcomes for each episode.
    sizes = [min(20_000, episodes - start) for start in range(0, episodes, 20_000)]
    return pl.concat(
        table.log(clinicians, size, [seed, part], 500).with_columns(
            pl.col("episode") + 20_000 * part
        )
        for part, size in enumerate(sizes)
    )


def wide(rows):
    """Fifty columns, of which a tenth are categories, and a logger that follows two of them."""
    rng = np.random.default_rng(0)
    log = normal_columns(rng, rows, 45).select(pl.all().round(3))
    log = log.with_columns(pl.Series(f"c{n}", rng.choice([*"abcde"], rows)) for n in range(5))
    first, second, third = columns(log, "x0", "x1", "x2")
    action = draw(softmax(np.c_[first, second, 0 * third], axis=1).cumsum(axis=1), rng)
    reward = rng.normal(first + (second > 0) + (action - 1) * third / 2)
    return log.with_columns(action=action, reward=reward.round(3))


def plant(rows, steps=200):
    """A linear plant of 30 quantities, with three noisy valves."""
    rng, frames = np.random.default_rng(0), []
    pushes, states = rng.normal(0, 0.1, (3, 30)), rng.normal(size=(rows // steps, 30))
    for step in range(steps):
        valves = rng.normal(-0.5 * states @ pushes.T, 0.5)
        names = [*(f"x{n}" for n in range(30)), *(f"action_{n}" for n in range(3)), "reward"]
        table = pl.DataFrame(np.c_[states, valves, -(states**2).mean(axis=1)], names, orient="row")
        frames.append(table.with_row_index("episode").with_columns(truncated=step == steps - 1))
        states = 0.95 * states + valves @ pushes + rng.normal(0, 0.05, states.shape)
    return pl.concat(frames)


def write_parquet(name, millions, folder):
    """In step order, as a live system logs, so that episodes interleave."""
    episodes = EPISODES_PER_FILE[name]
    for seed in range(millions):
        log = sepsis(episodes, seed) if name == "sepsis" else Boat().log(episodes, seed)
        log = log.with_columns(pl.col("episode") + seed * episodes).sort("step", "episode")
        log.write_parquet(folder / f"{seed:02}.parquet")
    return sorted(folder.glob("*.parquet"))


def fit(label, log, folder, *flags):
    result, seconds, memory = measured("fit", log, "--out", folder / "run", "--overwrite", *flags)
    cells = label, f"{result['rows']:,}", f"{seconds:.1f}", f"{max(memory):,.0f}", result["verdict"]
    print(f"| {' | '.join(cells)} |", flush=True)
    return result["gain"], (folder / "run" / "policy.safetensors").read_bytes()


def split(log, parts, folder):
    folder.mkdir()
    frame = pl.read_parquet(log)
    for number, part in enumerate(frame.iter_slices(len(frame) // parts + 1)):
        part.write_parquet(folder / f"{number}.parquet")
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["labels", "amounts"])
    parts = parser.parse_args().parts
    print("| log | rows | seconds | peak MB | verdict |\n|---|---|---|---|---|")
    for part in parts:
        {"labels": labels, "amounts": amounts}[part]()


def amounts():
    with tempfile.TemporaryDirectory() as name:
        for rows in (200_000, 1_000_000):
            plant(rows).write_parquet(log := Path(name) / "log.parquet")
            fit("Parquet, 30 columns, 3 amounts", log, Path(name), "--amount")


def labels():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for rows, steps in product((10_000, 50_000, 1_000_000), (1, 10)):
            wide(rows).with_columns(episode=np.arange(rows) // steps).write_csv(folder / "log.csv")
            label = "one step" if steps == 1 else f"{steps} steps an episode"
            fit(f"CSV, 50 columns, {label}", folder / "log.csv", folder)
        sepsis(100_000, 0).write_csv(folder / "log.csv")
        fit("ICU-Sepsis, 100k episodes, CSV", folder / "log.csv", folder)
    for task, label, sizes in (
        ("sepsis", "a state id", (1, 10, 20)),
        ("boat", "two quantities", (1, 10)),
    ):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            files = write_parquet(task, max(sizes), folder)
            for millions in sizes:
                pl.scan_parquet(files[:millions]).sink_parquet(folder / "log.parquet")
                whole = fit(f"Parquet, {label}", folder / "log.parquet", folder)
                if (task, millions) == ("sepsis", 10):
                    parts = split(folder / "log.parquet", 7, folder / "parts")
                    same = fit("The same in 7 files", parts, folder) == whole
                    assert same, "the policy or the gain differs"


if __name__ == "__main__":
    main()
