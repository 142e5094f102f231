"""Rollout workers as one: shares out the environments, and joins what comes back."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self

import gymnasium as gym
import numpy as np

from natac.errors import SimulatorError, warn
from natac.online.evaluation import Score
from natac.online.policy import Policy
from natac.online.processes import ChildProcess, Host, ThisProcess, WorkerLost
from natac.online.rollout import Batch, Bookmark, Rollout, RolloutWorker
from natac.online.settings import Sampling

MAX_REPLACEMENTS = 3
"""For one request. More losses in a row mean that the environment itself kills its worker."""


class Sampler:
    def __init__(
        self,
        make_env: Callable[[], gym.Env],
        policy: Policy,
        envs: int,
        workers: int,
        seed: int,
        host: Callable[[Callable[[], Any]], Host] | None = None,
    ) -> None:
        self._shares = _share_out(envs, min(workers, envs))
        self._host = host or (ThisProcess if len(self._shares) == 1 else ChildProcess)
        self._builds = [partial(RolloutWorker, make_env, x, policy, seed) for x in self._shares]
        self._hosts = list(map(self._host, self._builds))
        self.bookmarks: list[Bookmark] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if len(self._hosts) == 1:
            self._hosts[0].close()
            return
        with ThreadPoolExecutor(len(self._hosts)) as together:  # Each may take seconds.
            list(together.map(lambda host: host.close(), self._hosts))

    def _ask(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        for host, args in zip(self._hosts, arguments, strict=True):
            host.send(method, *args)
        return [self._reply(worker, method, args) for worker, args in enumerate(arguments)]

    def _reply(self, worker: int, method: str, args: tuple[Any, ...]) -> Any:
        for attempt in range(1 + MAX_REPLACEMENTS):
            try:
                if attempt:
                    self._replace(worker)
                    self._hosts[worker].send(method, *args)
                return self._hosts[worker].receive()
            except WorkerLost as loss:
                cause = str(loss)
        raise SimulatorError(
            f"A worker was lost {1 + MAX_REPLACEMENTS} times in a row ({cause}): check that every "
            "node has natac, or rerun without --ray and with --workers 1 to debug the environment."
        )

    def _replace(self, worker: int) -> None:
        """The new worker replays its episodes to where the lost one's last batch ended."""
        warn(f"Worker {worker + 1} was lost, so another is redoing its batch.")
        self._hosts[worker].close()
        self._hosts[worker] = host = self._host(self._builds[worker])
        if self.bookmarks:
            share = self._shares[worker]
            host.send("start", [self.bookmarks[index] for index in share])
            places, failures = host.receive()
            moved = dict(zip(share, places, strict=True))
            self.bookmarks = [moved.get(index, x) for index, x in enumerate(self.bookmarks)]
            self._warn_of_resets(failures)

    def start(self, bookmarks: Sequence[Bookmark] | None = None) -> None:
        shares = [(bookmarks and [bookmarks[i] for i in share],) for share in self._shares]
        replies = self._ask("start", shares)
        self.bookmarks = [bookmark for places, _ in replies for bookmark in places]
        self._warn_of_resets(sum(count for _, count in replies))

    def _warn_of_resets(self, failures: int) -> None:
        if failures:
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

    def stop(self) -> None:
        """Close the environments. `start` opens them again."""
        self.bookmarks = []
        self._ask("close", [()] * len(self._hosts))

    def evaluate(self, policy: Policy, episodes: int, greedy: bool = True) -> list[Score]:
        """On fresh copies. A run with one environment never has a second open."""
        waiting = self.bookmarks if len(self.bookmarks) == 1 else None
        if waiting:
            self.stop()
        state, shares = (policy.weights, policy.normaliser), _share_out(episodes, len(self._hosts))
        replies = self._ask("evaluate", [(state, share, greedy) for share in shares])
        if waiting:
            self.start(waiting)
        return [score for scores in replies for score in scores]


def _share_out(items: int, workers: int) -> list[list[int]]:
    return [share.tolist() for share in np.array_split(np.arange(items), workers)]
