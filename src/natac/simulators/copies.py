"""The collector for plain environments: copies, shared out among rollout workers."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

import gymnasium as gym
import numpy as np

from natac.errors import SimulatorError, warn
from natac.policies.neural.policy import NeuralPolicy
from natac.simulators.batch import Collected, side_by_side
from natac.simulators.evaluation import Score, Trial
from natac.simulators.hosts.processes import ChildProcess, Host, ThisProcess, WorkerLost
from natac.simulators.sampling import Sampling
from natac.simulators.worker import EnvCheckpoint, RolloutWorker

MAX_REPLACEMENTS = 3
"""For one request. More losses in a row mean that the environment itself kills its worker."""


class Copies:
    def __init__(
        self,
        make_env: Callable[[], gym.Env],
        policy: NeuralPolicy,
        envs: int,
        workers: int,
        seed: int,
        host: Callable[[Callable[[], Any]], Host] | None = None,
    ) -> None:
        self._groups = _divided(envs, min(workers, envs))
        self._host = host or (ThisProcess if len(self._groups) == 1 else ChildProcess)
        self._builds = [partial(RolloutWorker, make_env, x, policy, seed) for x in self._groups]
        self._hosts = list(map(self._host, self._builds))
        self._checkpoints: list[EnvCheckpoint] = []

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
        if self._checkpoints:
            group = self._groups[worker]
            host.send("start", [self._checkpoints[index] for index in group])
            places, failures = host.receive()
            moved = dict(zip(group, places, strict=True))
            self._checkpoints = [moved.get(index, x) for index, x in enumerate(self._checkpoints)]
            self._warn_of_resets(failures)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        count = sum(name.endswith(".episode") for name in state)
        stored = [
            EnvCheckpoint._make(state[f"env{n}.{x}"] for x in EnvCheckpoint._fields)
            for n in range(count)
        ]
        groups = [(stored and [stored[index] for index in group],) for group in self._groups]
        replies = self._ask("start", groups)
        self._checkpoints = [checkpoint for places, _ in replies for checkpoint in places]
        self._warn_of_resets(sum(count for _, count in replies))

    def state(self) -> dict[str, np.ndarray]:
        return {
            f"env{index}.{field}": np.asarray(value)
            for index, checkpoint in enumerate(self._checkpoints)
            for field, value in checkpoint._asdict().items()
        }

    def _warn_of_resets(self, failures: int) -> None:
        if failures:
            warn(
                f"{failures} of {len(self._checkpoints)} environments did not repeat from the same "
                "seed and actions, so they were reset: this run will differ from an unbroken one."
            )

    def collect(self, policy: NeuralPolicy, sampling: Sampling, number: int) -> Collected:
        request = (policy.weights, policy.normaliser, sampling, number)
        parts, places = zip(*self._ask("collect", [request] * len(self._hosts)), strict=True)
        self._checkpoints = list(map(EnvCheckpoint.extended, self._checkpoints, chain(*places)))
        return side_by_side(parts)

    def score(self, policy: NeuralPolicy, trial: Trial) -> list[Score]:
        """On fresh copies. A run with one environment never has a second open."""
        if waiting := self.state() if len(self._checkpoints) == 1 else {}:
            self.stop()
        groups = _divided(len(trial.episodes), len(self._hosts))
        trials = [trial._replace(episodes=[trial.episodes[x] for x in group]) for group in groups]
        replies = self._ask("score", [(policy.weights, policy.normaliser, x) for x in trials])
        if waiting:
            self.restore(waiting)
        return list(chain(*replies))

    def stop(self) -> None:
        self._checkpoints = []
        self._ask("close", [()] * len(self._hosts))

    def close(self) -> None:
        if len(self._hosts) == 1:  # It may be this process, whose environments need this thread.
            self._hosts[0].close()
            return
        with ThreadPoolExecutor(len(self._hosts)) as together:  # Each may take seconds.
            list(together.map(lambda host: host.close(), self._hosts))


def _divided(items: int, workers: int) -> list[list[int]]:
    return [group.tolist() for group in np.array_split(np.arange(items), workers)]
