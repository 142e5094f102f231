"""Joins the training loop to a run folder: metrics, checkpoints and the result."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from natac import progress
from natac.errors import NatacError, typed, warn
from natac.online.autocorrelation import choose_drop
from natac.online.budget import USUAL_STEPS, Budget
from natac.online.loop import Learns, Snapshot, train
from natac.online.settings import ALGORITHMS
from natac.online.sources import buffer_size
from natac.policies.neural.encoders import Builder
from natac.policies.neural.policy import NeuralPolicy
from natac.policies.neural.team import as_used
from natac.reports.status import Status
from natac.runs import checkpoint, folder, metrics
from natac.runs.buffer import StoredBuffer
from natac.runs.policy import save_policy
from natac.runs.tensorboard import tensorboard_writer
from natac.settings import COUNT, choose_settings
from natac.simulators.batch import Batch
from natac.simulators.collector import Collector
from natac.simulators.hosts.cluster import Cluster
from natac.simulators.hosts.processes import available_cores
from natac.simulators.simulator import Simulator
from natac.simulators.watched import Watched, patience
from natac.training.bounds import bounds_of
from natac.training.first_policy import check_can_go_on, first_policy
from natac.training.scoring import Scorer
from natac.training.start import Start, cloned

Callback = Callable[[dict[str, float]], Any]
CHECKPOINT_SECONDS = 10.0
MAX_BATCH_NUMBERS = 250_000_000
SLOW_STEP_SECONDS = 5e-4
"""A quarter of what nac-replay spends on a step. It needs a tenth of nac's steps, or fewer."""


class Training:
    """Building one checks the request, and touches no file."""

    def __init__(
        self,
        record: dict[str, Any],
        simulator: Simulator,
        workers: int | None,
        cluster: Cluster | None,
        network: Builder | None,
        critic: Builder | None,
        callback: Callback | None,
        began: float,
        start: Any = None,
        resumed: Snapshot | None = None,
        logged: Batch | None = None,
    ) -> None:
        """`start` is a run to begin from. `began` is when the run's clock did."""
        self.record, self.simulator, self.critic = record, simulator, critic
        self.callback, self.began, self.resumed, self.latest = callback, began, resumed, resumed
        self.settings = settings = choose_settings(ALGORITHMS, record["algo"], record["settings"])
        workers = None if workers is None else COUNT.parse("workers", workers)
        self.workers = workers or (cluster.cores if cluster else available_cores())
        self.host = cluster.host if cluster else None
        self.budget = Budget(record["steps"], record["time"], self._seconds)
        self.planned_steps = record["steps"] or USUAL_STEPS
        seed, self.bounds, self.logged = record["seed"], bounds_of(record), logged
        self.copies = settings.envs // (len(simulator.agents) or 1)
        policy = (
            resumed.policy
            if resumed
            else first_policy(simulator, settings, network, seed, bool(self.bounds))
        )
        check_can_go_on(policy, simulator)
        self.first_policy, self.start = policy, start and Start(start, policy, simulator)
        simulator.check(self.copies, workers, on_a_cluster=cluster is not None)
        per_step = policy.observations.size + policy.actions.outputs
        if settings.batch_steps * per_step > MAX_BATCH_NUMBERS:
            raise NatacError(
                f"A batch of {settings.batch_steps:,} steps is past the limit of "
                f"{MAX_BATCH_NUMBERS:,} numbers: lower --batch-size or --drop."
            )
        if critic:  # It may be refused.
            from natac.online.learner import task_of

            task_of(settings, policy, critic)
        self.stored_buffer: StoredBuffer | None = None
        self.batches_kept = settings.replays and buffer_size.batches_kept(
            settings, policy, self.planned_steps
        )

    def run(self, path: Path, notes: list[str]) -> tuple[NeuralPolicy, dict[str, Any]]:
        """Train to the end, for the saved policy and the record. The caller holds the folder's
        lock, and collects the notes."""
        record, policy = self.record, self.first_policy
        if self.batches_kept:
            step = buffer_size.step_of(policy, record["track"])
            self.stored_buffer = StoredBuffer(
                path, step, self.batches_kept, bool(record.get("log"))
            )
            if self.logged:
                self.stored_buffer.keep_logged(self.logged)
                self.logged = None
            self.stored_buffer.keep_only(self.resumed.iteration if self.resumed else 0)
        try:
            sources = self.simulator.collector(policy, self.copies, self.workers, self.host)
            with closing(sources), _compilation_cache():
                collector = self._watched(sources)
                scorer = Scorer(record, self.simulator, collector)
                final, finished = self._learn(path, collector, scorer)
                self._checkpoint(path, final)
                collector.stop()
                history = metrics.read_metrics(path)
                with ThreadPoolExecutor(1) as meanwhile:
                    drawing = meanwhile.submit(self._draw_curve, history, path)
                    kept, scores = scorer.result(final, history, finished)
            drawing.result()
        except BaseException as error:
            if self.latest and self.latest is not self.resumed:
                with suppress(NatacError):  # On a full disk, the last checkpoint stands.
                    self._checkpoint(path, self.latest)
            error.add_note(_what_is_kept(path))
            raise
        if record["algo"] == "nac":
            _note_a_slow_simulator(history)
        save_policy(path, kept)
        result = {"algo": record["algo"], "steps": final.steps, "seconds": self._seconds()}
        result |= scores | {"drop": final.drop, "notes": notes}
        return as_used(kept), self._update_record(path, result, finished)

    def _watched(self, collector: Collector) -> Collector:
        if not (seconds := self.budget.seconds) or self.simulator.is_compiled:
            return collector
        return Watched(collector, lambda: patience(seconds, self._seconds()))

    def _update_record(self, path: Path, result: Any, finished: bool) -> dict[str, Any]:
        facts = {
            name: self.record[name] for name in ("env", "own", "simulator", "solved_at", "agents")
        }
        return folder.update_record(path, **facts, finished=finished, result=result)

    def _learner(self, collector: Any, start: Snapshot) -> Learns:
        from natac.online.learner import Learner
        from natac.online.sources import fused, on_policy, replay

        settings: Any = self.settings.with_drop(start.drop)
        source: Any = (fused.Fused if self.simulator.is_compiled else on_policy.OnPolicy)(collector)
        if self.stored_buffer:
            source = replay.Replay(
                collector, settings, start.policy, self.stored_buffer, start.iteration
            )
        signals = tuple(self.record["track"])
        return Learner(
            settings, self.critic, source, start, self.record["seed"], signals, self.bounds
        )

    def _first_snapshot(self, collector: Collector, scorer: Scorer) -> Snapshot:
        shown, policy = 0, self.first_policy
        if self.start:  # Before the collector opens its environments.
            progress.report("taking on the start's policy")
            noise_is_given = "initial_std" in self.record["given"] or not self.settings.learn_std
            shown, policy = self.start.policy(
                self.planned_steps, self.record["seed"], noise_is_given
            )
        elif logged := self.stored_buffer and self.stored_buffer.logged():
            progress.report("cloning the logged policy")
            policy = cloned(policy, logged, self.record["seed"])
        collector.restore({})
        measured, drop = choose_drop(self.settings, collector, policy, self.planned_steps)
        first = Snapshot(0, shown + measured, drop, policy, {}, {})
        if self.start and scorer.keeps_best:
            return first._replace(best=scorer.check(first, None)[1])
        return first

    def _learn(self, path: Path, collector: Collector, scorer: Scorer) -> tuple[Snapshot, bool]:
        """The last snapshot, and whether the run got to its end."""
        record, resumed, budget, saved_at = self.record, self.resumed, self.budget, -np.inf
        metrics.keep_rows(path, resumed.iteration if resumed else 0)
        folder.update_record(path, steps=record["steps"], time=record["time"], finished=False)
        if resumed:
            collector.restore(resumed.collector)
        start = resumed or self._first_snapshot(collector, scorer)
        learner = self._learner(collector, start)
        status = self._status()
        best, reached = start.best, budget.progress(start.steps)
        if resumed and best:  # The simulator may be another by now.
            best = scorer.check(start._replace(policy=best.policy, steps=best.steps), None)[1]

        with ExitStack() as stack:
            mirror = record.get("tensorboard") and stack.enter_context(
                tensorboard_writer(path, resumed.steps + 1 if resumed else 0)
            )
            for snapshot, row, episodes in train(learner, collector, start, budget):
                row |= scorer.tracked_columns(episodes)
                budget.kept_back = scorer.seconds_needed(row, learner.batch_steps)
                earlier, reached = reached, budget.progress(snapshot.steps)
                if scorer.makes_checks:
                    row["greedy_return"] = np.nan
                    if scorer.is_due(snapshot.iteration, earlier, reached):
                        row["greedy_return"], best = scorer.check(snapshot, best)
                if self.latest is resumed:  # Until now, the old result was true.
                    self._update_record(path, result=None, finished=False)
                row["seconds"] = self._seconds()
                metrics.append_row(path, row)
                snapshot = snapshot._replace(best=best)
                self.latest = scorer.recent(self.latest, snapshot, (earlier, reached))
                if mirror:
                    mirror(row)
                if row["seconds"] - saved_at >= CHECKPOINT_SECONDS:
                    self._checkpoint(path, self.latest)
                    saved_at = row["seconds"]
                if not self._tell(row, status):
                    break
        assert self.latest
        return self.latest, budget.progress(self.latest.steps) == 1

    def _status(self) -> Status:
        from natac.online.schedules import dip_span

        priced = {bound.name for bound in self.bounds}
        tracked = [metrics.column_for(x) for x in self.record["track"] if x not in priced]
        return Status(tracked, self.bounds, dip_span(self.settings))

    def _tell(self, row: dict[str, float], status: Status) -> bool:
        """Returns whether to go on."""
        steps = int(row["steps"])
        row = row | {"total_steps": (total := self.budget.expected_steps(steps))}
        progress.report(status.after(row), steps, total)
        reply = self.callback and self.callback(row)
        return not isinstance(reply, bool | np.bool_) or bool(reply)

    def _seconds(self) -> float:
        return time.perf_counter() - self.began

    def _checkpoint(self, path: Path, snapshot: Snapshot) -> None:
        metrics.sync(path)
        if self.stored_buffer:
            self.stored_buffer.save(snapshot.iteration)
        checkpoint.save_checkpoint(path, snapshot, self._seconds())
        if self.stored_buffer:
            self.stored_buffer.keep_only(snapshot.iteration)

    def _draw_curve(self, history: dict[str, Any], path: Path) -> None:
        from natac.reports.plots import save_learning_curve

        title = f"{self.record['algo']} on {self.record['env'] or 'your environment'}"
        save_learning_curve(history, title, path / folder.CURVE)


def _compilation_cache() -> AbstractContextManager[None]:
    from natac.online.cache import using_cache  # The workers start up while JAX loads.

    return using_cache()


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
        return f"{kept} is in {path}; `{typed('natac resume', path)}` carries on."
    carry_on = f"; `{typed('natac resume', path)}` carries on with the new one" if saved else ""
    return f"The old run is still in {folder.home(path)}{carry_on}."
