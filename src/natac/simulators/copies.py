"""The collector for plain environments: copies, shared out among rollout workers."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

import gymnasium as gym
import numpy as np

from natac.errors import SimulatorError, warn
from natac.policies.trained import TrainedPolicy
from natac.simulators.collector import Collected, side_by_side
from natac.simulators.evaluation import Score, Trial
from natac.simulators.hosts.processes import ChildProcess, Host, ThisProcess, WorkerLost
from natac.simulators.rollout import Bookmark, RolloutWorker
from natac.simulators.sampling import Sampling

MAX_REPLACEMENTS = 3
"""For one request. More losses in a row mean that the environment itself kills its worker."""


class Copies:
    def __init__(
        self,
        make_env: Callable[[], gym.Env],
        policy: TrainedPolicy,
        envs: int,
        workers: int,
        seed: int,
        host: Callable[[Callable[[], Any]], Host] | None = None,
    ) -> None:
        self._shares = _share_out(envs, min(workers, envs))
        self._host = host or (ThisProcess if len(self._shares) == 1 else ChildProcess)
        self._builds = [partial(RolloutWorker, make_env, x, policy, seed) for x in self._shares]
        self._hosts = list(map(self._host, self._builds))
        self._bookmarks: list[Bookmark] = []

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
        if self._bookmarks:
            share = self._shares[worker]
            host.send("start", [self._bookmarks[index] for index in share])
            places, failures = host.receive()
            moved = dict(zip(share, places, strict=True))
            self._bookmarks = [moved.get(index, x) for index, x in enumerate(self._bookmarks)]
            self._warn_of_resets(failures)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        stored = [
            [state[name] for x in Bookmark._fields if (name := f"env{index}.{x}") in state]
            for index in range(sum(name.endswith(".episode") for name in state))
        ]
        bookmarks = [Bookmark(int(episode), *rest) for episode, *rest in stored]
        shares = [(bookmarks and [bookmarks[i] for i in share],) for share in self._shares]
        replies = self._ask("start", shares)
        self._bookmarks = [bookmark for places, _ in replies for bookmark in places]
        self._warn_of_resets(sum(count for _, count in replies))

    def state(self) -> dict[str, np.ndarray]:
        return {
            f"env{index}.{field}": np.asarray(value)
            for index, bookmark in enumerate(self._bookmarks)
            for field, value in bookmark._asdict().items()
            if value is not None
        }

    def _warn_of_resets(self, failures: int) -> None:
        if failures:
            warn(
                f"{failures} of {len(self._bookmarks)} environments did not repeat from the same "
                "seed and actions, so they were reset: this run will differ from an unbroken one."
            )

    def collect(self, policy: TrainedPolicy, sampling: Sampling, number: int) -> Collected:
        request = (policy.weights, policy.normaliser, sampling, number)
        parts, places = zip(*self._ask("collect", [request] * len(self._hosts)), strict=True)
        self._bookmarks = list(map(Bookmark.extended, self._bookmarks, chain(*places)))
        return side_by_side(parts)

    def score(self, policy: TrainedPolicy, trial: Trial) -> list[Score]:
        """On fresh copies. A run with one environment never has a second open."""
        if waiting := self.state() if len(self._bookmarks) == 1 else {}:
            self.stop()
        shares = _share_out(len(trial.episodes), len(self._hosts))
        trials = [trial._replace(episodes=[trial.episodes[x] for x in share]) for share in shares]
        replies = self._ask("score", [(policy.weights, policy.normaliser, x) for x in trials])
        if waiting:
            self.restore(waiting)
        return list(chain(*replies))

    def stop(self) -> None:
        self._bookmarks = []
        self._ask("close", [()] * len(self._hosts))

    def close(self) -> None:
        if len(self._hosts) == 1:  # It may be this process, whose environments need this thread.
            self._hosts[0].close()
            return
        with ThreadPoolExecutor(len(self._hosts)) as together:  # Each may take seconds.
            list(together.map(lambda host: host.close(), self._hosts))


def _share_out(items: int, workers: int) -> list[list[int]]:
    return [share.tolist() for share in np.array_split(np.arange(items), workers)]
