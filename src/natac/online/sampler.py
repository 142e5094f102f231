"""Rollout workers as one: shares out the environments, and joins what comes back."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Self

import gymnasium as gym
import numpy as np

from natac.errors import warn
from natac.online.evaluation import Score
from natac.online.policy import Policy
from natac.online.processes import ChildProcess, Host, ThisProcess
from natac.online.rollout import Batch, Bookmark, Rollout, RolloutWorker
from natac.online.settings import Sampling


class Sampler:
    def __init__(
        self, make_env: Callable[[], gym.Env], policy: Policy, envs: int, workers: int, seed: int
    ) -> None:
        self._shares = _share_out(envs, min(workers, envs))
        host = ThisProcess if len(self._shares) == 1 else ChildProcess
        self._hosts: list[Host] = [
            host(partial(RolloutWorker, make_env, share, policy, seed)) for share in self._shares
        ]
        self.bookmarks: list[Bookmark] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for host in self._hosts:
            host.close()

    def _ask(self, method: str, arguments: Iterable[tuple[Any, ...]]) -> list[Any]:
        for host, args in zip(self._hosts, arguments, strict=True):
            host.send(method, *args)
        return [host.receive() for host in self._hosts]

    def start(self, bookmarks: Sequence[Bookmark] | None = None) -> None:
        shares = [(bookmarks and [bookmarks[i] for i in share],) for share in self._shares]
        replies = self._ask("start", shares)
        self.bookmarks = [bookmark for places, _ in replies for bookmark in places]
        if failures := sum(count for _, count in replies):
            warn(
                f"{failures} of {len(self.bookmarks)} environments did not repeat from the same "
                "seed and actions, so they were reset: this run will differ from an unbroken one."
            )

    def collect(self, policy: Policy, sampling: Sampling, iteration: int) -> Rollout:
        request = (policy.weights, policy.normaliser, sampling, iteration)
        parts: list[Rollout] = self._ask("collect", [request] * len(self._hosts))
        latest = [bookmark for part in parts for bookmark in part.bookmarks]
        self.bookmarks = list(map(Bookmark.extended, self.bookmarks, latest))
        fields = zip(*(part.batch for part in parts), strict=True)
        return Rollout(
            Batch(*(np.concatenate(arrays, axis=1) for arrays in fields)),
            self.bookmarks,
            [episode for part in parts for episode in part.episodes],
        )

    def evaluate(self, policy: Policy, episodes: int) -> list[Score]:
        shares = _share_out(episodes, len(self._hosts))
        replies = self._ask("evaluate", [(policy.weights, policy.normaliser, s) for s in shares])
        return [score for scores in replies for score in scores]


def _share_out(items: int, workers: int) -> list[list[int]]:
    return [share.tolist() for share in np.array_split(np.arange(items), workers)]
