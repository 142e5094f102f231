"""A training run's checkpoint: its policy, and the state of its learner and its collector."""

from pathlib import Path
from typing import Any

from natac.online.loop import Best, Snapshot
from natac.policies.arrays import prefixed, under
from natac.policies.neural.policy import NeuralPolicy
from natac.runs import migrations
from natac.runs.files import read_arrays, reading, write_arrays
from natac.runs.folder import CHECKPOINT
from natac.runs.policy import save_policy


def save_checkpoint(run: Path, snapshot: Snapshot, seconds: float) -> None:
    arrays = snapshot.policy.arrays() | prefixed("learner", snapshot.learner) | snapshot.collector
    details = {
        "iteration": snapshot.iteration,
        "steps": snapshot.steps,
        "drop": snapshot.drop,
        "seconds": seconds,
        "policy": snapshot.policy.details(),
    }
    if best := snapshot.best:
        arrays |= prefixed("best", best.policy.arrays())
        details["best"] = [best.steps, best.checked]
    details["recent"] = [x.steps for x in snapshot.recent]
    for number, earlier in enumerate(snapshot.recent):
        arrays |= prefixed(f"recent.{number}", earlier.policy.arrays())
    write_arrays(run / CHECKPOINT, arrays, details)
    save_policy(run, snapshot.kept)


def load_checkpoint(run: Path, network: Any) -> tuple[Snapshot, float]:
    """The snapshot, and the seconds that training had taken by then."""
    arrays, details = read_arrays(run / CHECKPOINT)
    with reading(run / CHECKPOINT):
        arrays, details = migrations.checkpoint(arrays, details)
        policy = NeuralPolicy.from_arrays(arrays, details["policy"], network)
        others = (*policy.arrays(), "learner.", "best.", "recent.")
        collector = {name: array for name, array in arrays.items() if not name.startswith(others)}
        position = details["iteration"], details["steps"], details["drop"]
        best = None
        if "best" in details:
            best = Best(policy.with_arrays(under("best", arrays)), *details["best"])
        recent = tuple(
            Best(policy.with_arrays(under(f"recent.{number}", arrays)), steps)
            for number, steps in enumerate(details["recent"])
        )
        snapshot = Snapshot(*position, policy, under("learner", arrays), collector, best, recent)
        return snapshot, details["seconds"]
