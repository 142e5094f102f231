"""Joins the training loop to a run folder: metrics, checkpoints and the final score."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from natac.api.first_policy import first_policy
from natac.api.run import Run
from natac.errors import NatacError, warn
from natac.online import buffer_size
from natac.online.autocorrelation import choose_drop
from natac.online.loop import Learns, Snapshot, train
from natac.online.settings import ALGORITHMS, ActorCritic, NacReplay
from natac.policies.trained import TrainedPolicy
from natac.runs import checkpoint, folder, metrics
from natac.runs.buffer import StoredBuffer
from natac.runs.policy import own_network
from natac.runs.tensorboard import tensorboard_writer
from natac.settings import COUNT, choose_settings
from natac.simulators import evaluation
from natac.simulators.collector import Collector
from natac.simulators.hosts.cluster import Cluster
from natac.simulators.hosts.processes import available_cores
from natac.simulators.simulator import Simulator

Callback = Callable[[dict[str, float]], Any]
CHECKPOINT_SECONDS = 10.0
MAX_BATCH_NUMBERS = 250_000_000
SAMPLING_MARGIN = 0.1
"""The share of the greedy return that sampling must add, to be worth a note."""
RECENT_UPDATES, RECENT_REPLAY_UPDATES = 5, 100
"""With the default batches, both are 10,000 steps."""
SLOW_STEP_SECONDS = 5e-4
"""A quarter of what nac-replay spends on a step. It needs a tenth of nac's steps, or fewer."""
CHECK_EPISODES = 3


class Training:
    """Building one checks the request, and touches no file."""

    def __init__(
        self,
        record: dict[str, Any],
        simulator: Simulator,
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
        self.simulator, self.step_cap = simulator, simulator.step_cap
        self.first_policy = first_policy(
            simulator, self.settings, network, bool(critic), record["seed"]
        )
        observations, actions = self.first_policy.observations, self.first_policy.actions
        simulator.check(self.settings.envs, on_a_cluster=cluster is not None)
        steps_per_batch = self.settings.sampling().length * self.settings.envs
        if steps_per_batch * (observations.size + actions.outputs) > MAX_BATCH_NUMBERS:
            raise NatacError(
                f"A batch of {steps_per_batch:,} steps is past the limit of "
                f"{MAX_BATCH_NUMBERS:,} numbers: lower --batch-size or --drop."
            )
        if critic and not isinstance(self.settings, ActorCritic):
            raise NatacError(f"{record['algo']} has a Q critic of its own: leave out critic=.")
        self.critic = own_network(critic, observations.shape, 1)
        self.latest: Snapshot | None = None
        self.stored_buffer: StoredBuffer | None = None
        self.batches_kept = 0
        if isinstance(self.settings, NacReplay):
            self.batches_kept = buffer_size.batches_kept(
                self.settings, self.first_policy, record["steps"]
            )

    def run(self, path: Path, notes: list[str]) -> Run:
        """Train to the end. The caller holds the folder's lock, and collects the notes."""
        record, policy = self.record, self.first_policy
        if (path / folder.CHECKPOINT).exists():
            self.latest, earlier_seconds = checkpoint.load_checkpoint(path, policy)
            self.began, policy = self.began - earlier_seconds, self.latest.policy
        self.resumed = self.latest
        if self.batches_kept:
            self.stored_buffer = StoredBuffer(path, buffer_size.step_of(policy), self.batches_kept)
            self.stored_buffer.keep_only(self.resumed.iteration if self.resumed else 0)
        try:
            sources = self.simulator.collector(policy, self.settings.envs, self.workers, self.host)
            with closing(sources) as collector:
                final = self._learn(path, collector)
                self._checkpoint(path, final)
                collector.stop()
                history = metrics.read_metrics(path)
                with ThreadPoolExecutor(1) as meanwhile:
                    drawing = meanwhile.submit(self._draw_curve, history, path)
                    returns = self._score(collector, final.policy, history)
            drawing.result()
        except BaseException as error:
            if self.latest and self.latest is not self.resumed:
                with suppress(NatacError):  # On a full disk, the last checkpoint stands.
                    self._checkpoint(path, self.latest)
            error.add_note(_what_is_kept(path))
            raise
        if record["algo"] == "nac" and type(policy) is TrainedPolicy:
            _note_a_slow_simulator(history)
        result = {
            "algo": record["algo"],
            "steps": final.steps,
            "seconds": self._seconds(),
            "return_mean": float(returns.mean()),
            "return_std": float(returns.std()),
            "drop": final.drop,
            "notes": notes,
        }
        return Run(path, final.policy, self._update_record(path, result))

    def _score(
        self, collector: Collector, policy: TrainedPolicy, history: dict[str, Any]
    ) -> np.ndarray:
        """The greedy returns. Where states look alike, only a random policy may do well."""
        scores = collector.score(policy, evaluation.EPISODES)
        evaluation.warn_if_capped(sum(x.capped for x in scores), len(scores), self.step_cap)
        greedy = np.array([score.total for score in scores])
        margin = SAMPLING_MARGIN * abs(greedy.mean())
        recent = RECENT_REPLAY_UPDATES if self.batches_kept else RECENT_UPDATES
        if _recent_return(history, recent, self.step_cap) > greedy.mean() + margin:
            scores = collector.score(policy, evaluation.EPISODES, greedy=False)
            gains = np.array([score.total for score in scores]) - greedy
            if gains.mean() > max(margin, 3 * gains.std() / len(gains) ** 0.5):
                warn(
                    f"The policy scores {greedy.mean():,.4g} when greedy, but "
                    f"{(greedy + gains).mean():,.4g} when it samples, as it did in training: "
                    "use it with --sample (greedy=False in Python)."
                )
        return greedy

    def _update_record(self, path: Path, result: dict[str, Any] | None) -> dict[str, Any]:
        return folder.update_record(
            path, env=self.record["env"], own=self.record["own"], result=result
        )

    def _learner(self, start: Snapshot) -> Learns:
        from natac.online.fused_learner import FusedLearner
        from natac.online.learner import Learner
        from natac.online.replay_learner import ReplayLearner

        settings, seed = self.settings.with_drop(start.drop), self.record["seed"]
        if not isinstance(settings, NacReplay):
            kind = FusedLearner if self.simulator.is_compiled else Learner
            return kind(settings, start, seed, self.critic)
        assert self.stored_buffer
        stored = self.stored_buffer.load(start.iteration)
        return ReplayLearner(settings, start, seed, self.batches_kept, stored)

    def _learn(self, path: Path, collector: Collector) -> Snapshot:
        import natac.online.learner  # noqa: F401  The workers start up while JAX loads.

        record, resumed, saved_at = self.record, self.resumed, -np.inf
        metrics.keep_rows(path, resumed.iteration if resumed else 0)
        folder.update_record(path, steps=record["steps"])

        collector.restore(resumed.collector if resumed else {})
        policy, total = self.first_policy, record["steps"]
        start = resumed or Snapshot(
            0, *choose_drop(self.settings, collector, policy, total), policy, {}, {}
        )
        learner = self._learner(start)

        with ExitStack() as stack:
            mirror = record.get("tensorboard") and stack.enter_context(
                tensorboard_writer(path, resumed.steps + 1 if resumed else 0)
            )
            for snapshot, batch, row in train(learner, collector, start, total):
                if self.stored_buffer and batch:
                    self.stored_buffer.add(snapshot.iteration, batch)
                if every := self.settings.eval_every:
                    due = snapshot.iteration % every == 0
                    scores = collector.score(snapshot.policy, CHECK_EPISODES) if due else []
                    row["greedy_return"] = float(np.mean([x.total for x in scores] or np.nan))
                if self.latest is resumed:  # Until now, the old result was true.
                    self._update_record(path, result=None)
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

    def _checkpoint(self, path: Path, snapshot: Snapshot) -> None:
        metrics.sync(path)
        if self.stored_buffer:
            self.stored_buffer.save(snapshot.iteration)
        checkpoint.save_checkpoint(path, snapshot, self.settings.envs, self._seconds())
        if self.stored_buffer:
            self.stored_buffer.keep_only(snapshot.iteration)

    def _draw_curve(self, history: dict[str, Any], path: Path) -> None:
        from natac.reports.plots import save_learning_curve

        title = f"{self.record['algo']} on {self.record['env'] or 'your environment'}"
        save_learning_curve(history, title, path / folder.CURVE)


def _recent_return(history: dict[str, Any], updates: int, step_cap: int) -> float:
    returns = history["episode_return"][-updates:]
    if np.isnan(returns).all():
        return history["step_reward"][-updates:].mean() * step_cap
    return np.nanmean(returns)


def _note_a_slow_simulator(history: dict[str, Any]) -> None:
    sampling, learning = history["sample_seconds"], history["update_seconds"]
    each = np.median(sampling / np.diff(history["steps"], prepend=0))
    if each > SLOW_STEP_SECONDS and sampling.sum() > learning.sum():
        warn(
            f"Most of the training went to the simulator, at {1000 * each:,.1f} ms a step: "
            "--algo nac-replay reuses its steps, and needs far fewer."
        )


def _what_is_kept(path: Path) -> str:
    saved = (path / folder.CHECKPOINT).exists()
    if path == folder.home(path):
        kept = "The latest policy" if saved else "The run so far"
        return f"{kept} is in {path}; `natac resume {path}` carries on."
    carry_on = f"; `natac resume {path}` carries on with the new one" if saved else ""
    return f"The old run is still in {folder.home(path)}{carry_on}."
