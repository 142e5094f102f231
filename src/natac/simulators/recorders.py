"""Episodes in a simulator, as the rows of a log."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import polars as pl

from natac import seeds
from natac.errors import NatacError
from natac.logs.observations import ObservationColumns, action_columns
from natac.policies.actions import Actions, BoxPart, discrete_actions
from natac.policies.contract import Policy
from natac.policies.controller import Uniform
from natac.policies.sampling import Categorical, Distribution
from natac.seeds import Stream
from natac.simulators import evaluation
from natac.spaces import Leaf

ROWS_AT_ONCE = 20_000


class Row(NamedTuple):
    """A decision; or, with the defaults, the last state of an episode that was cut short."""

    episode: int
    step: int
    observed: Any
    allowed: np.ndarray
    probabilities: np.ndarray
    action: Any = None
    reward: float | None = None
    propensity: float | None = None
    terminated: bool = False


class Recorder(ABC):
    """Plays episodes into frames. Its kinds say how an action is chosen and written."""

    choices: Sequence[int] = ()

    def __init__(
        self,
        env: gym.Env,
        policy: Policy | None,
        greedy: bool | None,
        epsilon: float,
        noise: float,
        cap: int,
    ) -> None:
        self.env, self.policy, self.greedy = env, policy, greedy
        self.epsilon, self.noise, self.cap = epsilon, noise, cap
        self.actions = Actions(env.action_space)
        self.layout = ObservationColumns(env.observation_space)
        self.masked, self.capped = False, 0
        self._read_space()

    @abstractmethod
    def _read_space(self) -> None: ...

    @abstractmethod
    def _choose(
        self, row: Row, own: Distribution | None, mask: Any, rng: np.random.Generator
    ) -> tuple[Any, Row]:
        """The environment's action, and the row with it filled in. `own` is the policy's."""

    @abstractmethod
    def _action_columns(self, actions: Sequence[Any]) -> dict[str, pl.Series]: ...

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
        while not episode.terminated:
            observed, mask = self.layout.flatten(episode.observation), episode.mask
            if self.masked and self.choices:
                flags = self.actions.read_mask(mask)[0]
            row = Row(number, episode.steps, observed, flags, probabilities=unknown)
            if episode.over:
                self.capped += episode.capped
                yield row
                return
            own = episode.decide(self.policy) if self.policy else None
            action, row = self._choose(row, own, mask, rng)
            reward = episode.step(action)
            yield row._replace(reward=reward, terminated=bool(episode.terminated))

    def _frame(self, rows: list[Row]) -> pl.DataFrame:
        each = dict(zip(Row._fields, zip(*rows, strict=True), strict=True))
        columns: dict[str, Any] = {
            "episode": each["episode"],
            "step": each["step"],
            **self.layout.columns(list(zip(*each["observed"], strict=True))),
            **self._action_columns(each["action"]),
            "reward": pl.Series(each["reward"], dtype=pl.Float64),
            "terminated": each["terminated"],
            "truncated": [action is None for action in each["action"]],
        }
        if self.choices:
            columns["propensity"] = pl.Series(each["propensity"], dtype=pl.Float64)
        for choice, column in zip(self.choices, np.transpose(each["probabilities"]), strict=True):
            columns[f"p_{choice}"] = pl.Series(column, nan_to_null=True)
        if self.masked and self.choices:
            for choice, column in zip(self.choices, np.transpose(each["allowed"]), strict=True):
                columns[f"allowed_{choice}"] = column
        return pl.DataFrame(columns)


class ChoiceRecorder(Recorder):
    def _read_space(self) -> None:
        self.choices = discrete_actions(self.env.action_space, "A log")

    def _choose(
        self, row: Row, own: Distribution | None, mask: Any, rng: np.random.Generator
    ) -> tuple[Any, Row]:
        probabilities = row.allowed / row.allowed.sum()
        if self.policy and own:
            wanted = own.probabilities(self.policy.is_greedy(self.greedy))[0]
            probabilities = self.epsilon * probabilities + (1 - self.epsilon) * wanted
        index = Categorical(probabilities[None]).sample(rng)[0]
        action = self.choices[index]
        return action, row._replace(
            probabilities=probabilities, action=action, propensity=float(probabilities[index])
        )

    def _action_columns(self, actions: Sequence[Any]) -> dict[str, pl.Series]:
        return {"action": pl.Series(actions, dtype=pl.Int64)}


class EntryRecorder(Recorder):
    """Any other action, with a column for each entry and no propensities."""

    def _read_space(self) -> None:
        boxes = (part for part in self.actions.parts if isinstance(part, BoxPart))
        if not all(part.is_bounded.all() for part in boxes) and (self.epsilon or not self.policy):
            raise NatacError(
                f"A random amount needs bounds, and {self.env.action_space} lacks them: bound the "
                "space, or give --policy with --noise and no --epsilon."
            )

    def _choose(
        self, row: Row, own: Distribution | None, mask: Any, rng: np.random.Generator
    ) -> tuple[Any, Row]:
        actions, boxes = self.actions, self.actions.continuous
        if self.policy and own and rng.random() >= self.epsilon:
            action = self.policy.decode(own.sample(rng, self.policy.is_greedy(self.greedy)), True)
            if self.noise:
                sample = actions.sample_of(action)
                sample[:boxes] += self.noise * rng.standard_normal(boxes)
                action = actions.each(sample[None])[0]
        else:
            flags = actions.read_given_mask(mask if actions.logits else None, 1)
            action = actions.each(Uniform(actions, flags).sample(rng))[0]
        entries = [x for leaf in actions.leaves for x in np.ravel(leaf.pick(action)).tolist()]
        return action, row._replace(action=entries)

    def _action_columns(self, actions: Sequence[Any]) -> dict[str, pl.Series]:
        each = [_kind(leaf) for leaf in self.actions.leaves for _ in range(leaf.size)]
        kinds = dict(zip(action_columns(self.actions.space), each, strict=True))
        return {
            name: pl.Series([row and row[place] for row in actions], dtype=kind)
            for place, (name, kind) in enumerate(kinds.items())
        }


def _kind(leaf: Leaf) -> Any:
    dtype = leaf.space.dtype
    return {"f": pl.Float32 if dtype == np.float32 else pl.Float64, "b": pl.Boolean}.get(
        dtype.kind, pl.Int64
    )
