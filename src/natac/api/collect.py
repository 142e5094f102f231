"""`collect`: play episodes in a simulator, and write them as a log."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import polars as pl

from natac import seeds
from natac.api.run import Run, as_run
from natac.errors import NatacError
from natac.logs.observations import ObservationColumns
from natac.logs.write import check_format, write_table
from natac.policies.actions import Actions, discrete_actions
from natac.policies.contract import Policy
from natac.policies.sampling import Categorical
from natac.runs.files import replacing
from natac.runs.folder import PathLike
from natac.seeds import Stream
from natac.settings import COUNT, FRACTION, SEED
from natac.simulators import evaluation
from natac.simulators.environment import EnvSource, open_env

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
        cap = evaluation.step_cap(simulator, max_steps)
        with run.policy.in_simulator(simulator) if run else nullcontext() as player:
            recorder = Recorder(simulator, player, greedy, epsilon, cap)
            frame = pl.concat(recorder.play(episodes, seed))
    evaluation.warn_if_capped(recorder.capped, episodes, cap)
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


class Row(NamedTuple):
    """A decision; or, with the defaults, the last state of an episode that was cut short."""

    episode: int
    step: int
    observed: Any
    allowed: np.ndarray
    shares: np.ndarray
    action: int | None = None
    reward: float | None = None
    propensity: float | None = None
    terminated: bool = False


class Recorder:
    def __init__(
        self, env: gym.Env, policy: Policy | None, greedy: bool | None, epsilon: float, cap: int
    ) -> None:
        self.env, self.policy, self.greedy = env, policy, greedy
        self.epsilon, self.cap = epsilon, cap
        self.choices = discrete_actions(env.action_space, "A log")
        self.actions = Actions(env.action_space)
        self.layout = ObservationColumns(env.observation_space)
        self.masked, self.capped = False, 0

    def play(self, episodes: int, seed: int) -> Iterator[pl.DataFrame]:
        rng = seeds.generator(seed, Stream.LOG_ACTIONS)
        rows: list[Row] = []
        for number in range(episodes):
            reset_seed = seeds.integer(seed, Stream.LOG_RESET, number)
            observes_mask = not self.policy or self.policy.observes_mask
            episode = evaluation.Episode(self.env, reset_seed, self.cap, observes_mask)
            rows += self._rows(episode, number, rng)
            if len(rows) >= ROWS_AT_ONCE or number == episodes - 1:
                yield self._frame(rows)
                rows = []

    def _rows(
        self, episode: evaluation.Episode, number: int, rng: np.random.Generator
    ) -> Iterator[Row]:
        self.masked = episode.mask is not None
        flags, unknown = np.ones(len(self.choices), bool), np.full(len(self.choices), np.nan)
        memory = None
        while not episode.terminated:
            observed, mask = self.layout.flatten(episode.observation), episode.mask
            if self.masked:
                flags = self.actions.read_mask(mask)[0]
            row = Row(number, episode.steps, observed, flags, shares=unknown)
            if episode.over:
                self.capped += episode.capped
                yield row
                return
            shares = flags / flags.sum()
            if self.policy:
                distribution, memory, _ = self.policy.decide(episode.observation, mask, memory)
                own = distribution.probabilities(self.policy.is_greedy(self.greedy))[0]
                shares = self.epsilon * shares + (1 - self.epsilon) * own
            index = Categorical(shares[None]).sample(rng)[0]
            reward = episode.step(self.choices[index])
            yield row._replace(
                shares=shares,
                action=self.choices[index],
                reward=reward,
                propensity=float(shares[index]),
                terminated=bool(episode.terminated),
            )

    def _frame(self, rows: list[Row]) -> pl.DataFrame:
        each = dict(zip(Row._fields, zip(*rows, strict=True), strict=True))
        columns: dict[str, Any] = {
            "episode": each["episode"],
            "step": each["step"],
            **self.layout.columns(list(zip(*each["observed"], strict=True))),
            "action": pl.Series(each["action"], dtype=pl.Int64),
            "reward": pl.Series(each["reward"], dtype=pl.Float64),
            "terminated": each["terminated"],
            "truncated": [action is None for action in each["action"]],
            "propensity": pl.Series(each["propensity"], dtype=pl.Float64),
        }
        for choice, column in zip(self.choices, np.transpose(each["shares"]), strict=True):
            columns[f"p_{choice}"] = pl.Series(column, nan_to_null=True)
        if self.masked:
            for choice, column in zip(self.choices, np.transpose(each["allowed"]), strict=True):
                columns[f"allowed_{choice}"] = column
        return pl.DataFrame(columns)
