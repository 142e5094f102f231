"""`collect`: play episodes in a simulator, and write them as a log."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import polars as pl

from natac import seeds
from natac.api.players import FittedPlayer, TrainedPlayer, discrete_actions, player_for
from natac.api.run import Run, as_run
from natac.errors import NatacError
from natac.logs.observations import ObservationColumns
from natac.logs.write import check_format, write_table
from natac.online import evaluation
from natac.online.actions import Actions
from natac.online.simulator import EnvSource, open_env
from natac.runs.files import replacing
from natac.runs.folder import PathLike
from natac.seeds import Stream
from natac.settings import COUNT, FRACTION, SEED

ROWS_AT_ONCE = 20_000


def collect(
    env: EnvSource,
    *,
    episodes: int,
    out: PathLike,
    policy: Run | PathLike | None = None,
    epsilon: float = 0.0,
    greedy: bool | None = None,
    seed: int = 0,
    max_steps: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a log with propensities, from a random policy or a stored one.

    Args:
        epsilon: How often to take a random open action in place of the policy's.
        greedy: By default a policy from `train` is greedy and one from `fit` samples.
    """
    episodes, seed = COUNT.parse("episodes", episodes), SEED.parse("seed", seed)
    epsilon, path = FRACTION.parse("epsilon", epsilon), Path(out)
    max_steps = None if max_steps is None else COUNT.parse("max_steps", max_steps)
    check_format(path)
    if path.exists() and not overwrite:
        raise NatacError(f"{path} exists: choose another --out, or --overwrite.")
    run = None if policy is None else as_run(policy)
    if run and env_kwargs is None and env == run.config.get("env"):
        env_kwargs = run.config["env_kwargs"]

    with open_env(env, env_kwargs) as simulator:
        discrete_actions(simulator.action_space, "A log")
        player = player_for(run, simulator, greedy) if run else None
        recorder = Recorder(simulator, player, epsilon, evaluation.step_cap(simulator, max_steps))
        frame = pl.concat(recorder.play(episodes, seed))
    if player:
        player.finish()
    evaluation.warn_if_capped(recorder.capped, episodes, recorder.cap)
    with replacing(path) as partial:
        try:
            write_table(frame, partial)
        except pl.exceptions.ComputeError as error:  # How its Parquet writer reports a full disk.
            raise OSError(str(error)) from error
    return {
        "log": str(path),
        "episodes": episodes,
        "rows": frame["action"].count(),
        "return_mean": float(frame["reward"].sum()) / episodes,
    }


class Recorder:
    def __init__(
        self, env: gym.Env, player: TrainedPlayer | FittedPlayer | None, epsilon: float, cap: int
    ) -> None:
        self.env, self.player, self.epsilon, self.cap = env, player, epsilon, cap
        self.choices = discrete_actions(env.action_space, "A log")
        self.actions = Actions(env.action_space)
        self.layout = ObservationColumns(env.observation_space)
        self.masked, self.capped = False, 0

    def play(self, episodes: int, seed: int) -> Iterator[pl.DataFrame]:
        rng = seeds.generator(seed, Stream.LOG_ACTIONS)
        rows: list[tuple[Any, ...]] = []
        for number in range(episodes):
            reset_seed = seeds.integer(seed, Stream.LOG_RESET, number)
            observes_mask = not self.player or self.player.observes_mask
            episode = evaluation.Episode(self.env, reset_seed, self.cap, observes_mask)
            rows += self._rows(episode, number, rng)
            if len(rows) >= ROWS_AT_ONCE or number == episodes - 1:
                yield self._frame(rows)
                rows = []

    def _rows(
        self, episode: evaluation.Episode, number: int, rng: np.random.Generator
    ) -> Iterator[tuple[Any, ...]]:
        self.masked = episode.mask is not None
        flags = np.ones(len(self.choices), bool)
        while not episode.terminated:
            if self.masked:
                flags = self.actions.read_mask(episode.mask)[0]
            before = number, episode.steps, self.layout.flatten(episode.observation), flags
            if episode.over:
                self.capped += episode.capped
                yield *before, np.full(len(flags), np.nan), None, None, None, False, True
                return
            shares = flags / flags.sum()
            if self.player:
                own = self.player.shares(episode.observation, episode.mask)
                shares = self.epsilon * shares + (1 - self.epsilon) * own
            cumulative = shares.cumsum()
            index = int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))
            reward = episode.step(self.choices[index])
            ending = bool(episode.terminated), False
            yield *before, shares, self.choices[index], reward, float(shares[index]), *ending

    def _frame(self, rows: list[tuple[Any, ...]]) -> pl.DataFrame:
        number, step, observed, flags, shares, *outcome = zip(*rows, strict=True)
        action, reward, propensity, terminated, truncated = outcome
        columns: dict[str, Any] = {
            "episode": number,
            "step": step,
            **self.layout.columns(list(zip(*observed, strict=True))),
            "action": pl.Series(action, dtype=pl.Int64),
            "reward": pl.Series(reward, dtype=pl.Float64),
            "terminated": terminated,
            "truncated": truncated,
            "propensity": pl.Series(propensity, dtype=pl.Float64),
        }
        for choice, column in zip(self.choices, np.transpose(shares), strict=True):
            columns[f"p_{choice}"] = pl.Series(column, nan_to_null=True)
        if self.masked:
            for choice, column in zip(self.choices, np.transpose(flags), strict=True):
                columns[f"allowed_{choice}"] = column
        return pl.DataFrame(columns)
