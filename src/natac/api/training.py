"""Joins the training loop to a run folder: metrics, checkpoints and the final score."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Discrete

from natac import seeds
from natac.api.run import Run
from natac.errors import NatacError
from natac.online import evaluation
from natac.online.actions import Actions
from natac.online.cluster import Cluster
from natac.online.networks import Mlp, Network
from natac.online.observations import Normaliser, Observations
from natac.online.policy import Policy
from natac.online.processes import available_cores
from natac.online.sampler import Sampler
from natac.online.settings import ALGORITHMS, ActorCritic
from natac.online.simulator import EnvSource, env_factory
from natac.runs import folder, metrics, trained
from natac.runs.tensorboard import tensorboard_writer
from natac.settings import COUNT, choose_settings

if TYPE_CHECKING:
    from natac.online.train import Snapshot

Callback = Callable[[dict[str, float]], Any]
CHECKPOINT_SECONDS = 10.0
MAX_BATCH_NUMBERS = 250_000_000


class Training:
    """Building one checks the request, and touches no file."""

    def __init__(
        self,
        record: dict[str, Any],
        env: EnvSource,
        workers: int | None,
        cluster: Cluster | None,
        network: Callable[..., Any] | None,
        critic: Callable[..., Any] | None,
        callback: Callback | None,
        began: float,
    ) -> None:
        self.record, self.callback, self.began = record, callback, began
        self.settings = choose_settings(ALGORITHMS, record["algo"], record["settings"])
        cores = cluster.cores if cluster else available_cores()
        self.workers = cores if workers is None else COUNT.parse("workers", workers)
        self.host = cluster.host if cluster else None
        self.make_env, sample = env_factory(env, record["env_kwargs"])
        with sample:
            observations = Observations(sample.observation_space)
            actions = Actions(sample.action_space)
            self.step_cap = evaluation.step_cap(sample, None)
            has_masks = evaluation.Episode(sample, record["seed"], self.step_cap).mask is not None
        steps_per_batch = self.settings.sampling().length * self.settings.envs
        if steps_per_batch * (observations.size + actions.outputs) > MAX_BATCH_NUMBERS:
            raise NatacError(
                f"A batch of {steps_per_batch:,} steps is past the limit of "
                f"{MAX_BATCH_NUMBERS:,} numbers: lower --batch-size or --drop."
            )
        if critic and not isinstance(self.settings, ActorCritic):
            raise NatacError(f"{record['algo']} has the paper's own critic: leave out critic=.")
        self.critic = _own_network(critic, observations, 1)
        hidden = self.settings.hidden
        # One-hot states with no hidden layer make a table, whose rows a bias would tie together.
        biased = bool(hidden) or not isinstance(observations.space, Discrete)
        default = Mlp((observations.size, *hidden, actions.outputs), 0.01, biased=biased)
        actor = _own_network(network, observations, actions.outputs) or default
        weights = actor.initial(seeds.generator(record["seed"], seeds.Stream.WEIGHTS, 0))
        std = self.settings.starting_std(actions.continuous)
        log_std = np.full(actions.continuous, np.log(std), np.float32)
        self.first_policy = Policy(
            observations,
            actions,
            actor,
            np.concatenate([weights, log_std]),
            Normaliser.neutral(observations.size),
            self.settings.observation_clip,
            masked=has_masks and actions.logits > 0,
        )
        self.latest: Snapshot | None = None

    def run(self, path: Path) -> Run:
        """Train to the end. The caller holds the folder's lock."""
        record, envs = self.record, self.settings.envs
        try:
            with Sampler(
                self.make_env, self.first_policy, envs, self.workers, record["seed"], self.host
            ) as sampler:
                final = self._learn(path, sampler)
                self._checkpoint(path, final)
                with ThreadPoolExecutor(1) as meanwhile:
                    drawing = meanwhile.submit(self._draw_curve, path)
                    scores = sampler.evaluate(final.policy, evaluation.EPISODES)
        except BaseException as error:
            if self.latest:
                with suppress(NatacError):  # On a full disk, the last checkpoint stands.
                    self._checkpoint(path, self.latest)
            kept = "The latest policy" if (path / folder.POLICY).exists() else "The run so far"
            error.add_note(f"{kept} is in {path}; `natac resume {path}` carries on.")
            raise
        evaluation.warn_if_capped(sum(x.capped for x in scores), len(scores), self.step_cap)
        drawing.result()
        returns = np.array([score.total for score in scores])
        result = {
            "algo": record["algo"],
            "steps": final.steps,
            "seconds": self._seconds(),
            "return_mean": float(returns.mean()),
            "return_std": float(returns.std()),
            "drop": final.drop,
        }
        return Run(path, final.policy, folder.update_record(path, result=result))

    def _learn(self, path: Path, sampler: Sampler) -> "Snapshot":
        # Imported late: the workers start up while JAX loads.
        from natac.online.train import train

        record, resumed = self.record, None
        if (path / folder.CHECKPOINT).exists():
            resumed, earlier_seconds = trained.load_checkpoint(path, self.first_policy)
            self.began -= earlier_seconds
        metrics.keep_rows(path, resumed.iteration if resumed else 0)
        folder.update_record(path, steps=record["steps"], result=None)
        self.latest, saved_at = resumed, -np.inf

        with ExitStack() as stack:
            mirror = record.get("tensorboard") and stack.enter_context(
                tensorboard_writer(path, resumed.steps + 1 if resumed else 0)
            )
            start = resumed or self.first_policy
            total, seed = record["steps"], record["seed"]
            for snapshot, row in train(
                record["algo"], self.settings, sampler, start, total, seed, self.critic
            ):
                row["seconds"] = self._seconds()
                metrics.append_row(path, row)
                self.latest = snapshot
                if mirror:
                    mirror(row)
                if row["seconds"] - saved_at >= CHECKPOINT_SECONDS:
                    self._checkpoint(path, snapshot)
                    saved_at = row["seconds"]
                reply = self.callback and self.callback(row | {"total_steps": total})
                if isinstance(reply, bool | np.bool_) and not reply:
                    break
        assert self.latest
        return self.latest

    def _seconds(self) -> float:
        return time.perf_counter() - self.began

    def _checkpoint(self, path: Path, snapshot: "Snapshot") -> None:
        metrics.sync(path)
        trained.save_checkpoint(path, snapshot, self._seconds())

    def _draw_curve(self, path: Path) -> None:
        from natac.runs.plots import save_learning_curve

        title = f"{self.record['algo']} on {self.record['env'] or 'your environment'}"
        save_learning_curve(metrics.read_metrics(path), title, path / folder.CURVE)


def _own_network(
    build: Callable[..., Any] | None, observations: Observations, outputs: int
) -> Network | None:
    if build is None:
        return None
    from natac.online.user_network import UserNetwork

    return UserNetwork(build, observations.shape, outputs)
