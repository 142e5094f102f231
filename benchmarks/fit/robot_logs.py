"""Logs of four robots, of the three kinds in Fu et al., *D4RL*, at 200k rows.

`replay` is every step of a short training run, `medium` is that run's last policy with its noise,
and `mixed` is half of that and half an expert with its noise. The expert is the suite's seed 0.
"""

import itertools
from functools import partial

import gymnasium as gym
import numpy as np
import polars as pl

import natac
from benchmarks.command import trained

ROBOTS = ("HalfCheetah", "Walker2d", "Hopper", "Ant")
TUNED_ON = ROBOTS[:2]
KINDS = ("replay", "medium", "mixed")
ROWS = 200_000
UPDATES_PER_STEP = 0.05
"""So few leave the policy middling."""


class Recording(gym.Wrapper):
    def __init__(self, env, episodes):
        super().__init__(env)
        self.episodes = episodes

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        self.own = {"seen": [observation], "steps": []}
        self.episodes.append(self.own)
        return observation, info

    def step(self, action):
        observation, reward, terminated, *_ = outcome = self.env.step(action)
        self.own["seen"].append(observation)
        self.own["steps"].append([*action, reward, terminated])
        return outcome


def as_frame(number, episode):
    seen, steps = np.array(episode["seen"], "f"), np.array(episode["steps"], "f")
    closing = np.append(np.full(steps.shape[1] - 1, np.nan, "f"), np.float32(0))
    *actions, reward, terminated = np.vstack([steps, closing]).T
    columns = {f"obs_{n}": x for n, x in enumerate(seen.T)}
    columns |= {f"action_{n}": x for n, x in enumerate(actions)}
    columns |= {"reward": reward, "terminated": terminated == 1}
    frame = pl.DataFrame(columns, nan_to_null=True).with_columns(episode=number)
    return frame.head(len(steps) + (not steps[-1, -1]))


def train_middling(robot, folder):
    episodes, kept = [], []

    def keep(row):  # The episodes that score the result come later.
        kept[:] = [x for x in episodes if x["steps"]] if row["steps"] >= ROWS else []

    natac.train(
        lambda: Recording(gym.make(f"{robot}-v5"), episodes),
        steps=ROWS,
        updates_per_step=UPDATES_PER_STEP,
        keep="last",
        workers=1,
        callback=keep,
        out=folder / f"{robot}-middling",
        overwrite=True,
    )
    pl.concat(itertools.starmap(as_frame, enumerate(kept))).write_parquet(
        folder / f"{robot}-replay.parquet"
    )


def played(robot, run, rows, first_episode, scratch):
    """Whole episodes, until they have so many rows."""
    collect = partial(natac.collect, f"{robot}-v5", policy=run, greedy=False, out=scratch)
    parts = []
    while sum(part["reward"].count() for part in parts) < rows:
        collect(episodes=20, seed=first_episode + len(parts), overwrite=True)
        offset = first_episode + 20 * len(parts)
        parts.append(pl.read_parquet(scratch).with_columns(pl.col("episode") + offset))
    scratch.unlink()
    return first_rows(pl.concat(parts), rows)


def first_rows(log, rows):
    return log.filter(pl.col("episode") <= log.drop_nulls("reward")["episode"][rows - 1])


def log_path(robot, kind, folder, suite):
    """It is made if it is missing."""
    path, scratch = folder / f"{robot}-{kind}.parquet", folder / f"{robot}-scratch.parquet"
    folder.mkdir(parents=True, exist_ok=True)
    if path.exists():
        return path
    if kind == "replay":
        train_middling(robot, folder)
    elif kind == "medium":
        log_path(robot, "replay", folder, suite)
        played(robot, folder / f"{robot}-middling", ROWS, 0, scratch).write_parquet(path)
    else:
        medium = first_rows(pl.read_parquet(log_path(robot, "medium", folder, suite)), ROWS // 2)
        trained(expert := suite / f"{robot}-0", f"{robot}-v5")
        pl.concat([medium, played(robot, expert, ROWS // 2, 10**6, scratch)]).write_parquet(path)
    return path


def returns_in(path):
    """Of the episodes that ran to their end."""
    episodes = (
        pl.read_parquet(path)
        .group_by("episode")
        .agg(pl.col("reward").sum(), steps=pl.col("reward").count(), ended=pl.any("terminated"))
    )
    return episodes.filter(pl.col("ended") | (pl.col("steps") == 1000))["reward"].to_numpy()
