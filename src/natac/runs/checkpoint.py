"""A training run's checkpoint: its policy, and the state of its learner and its collector."""

from dataclasses import replace
from pathlib import Path

from natac.errors import NatacError
from natac.online.loop import Best, Snapshot
from natac.policies.arrays import prefixed, under
from natac.policies.trained import TrainedPolicy
from natac.runs.files import read_arrays, reading, write_arrays
from natac.runs.folder import CHECKPOINT
from natac.runs.policy import TRAINED_IN_FORMAT_1, save_policy


def save_checkpoint(run: Path, snapshot: Snapshot, envs: int, seconds: float) -> None:
    arrays = snapshot.policy.arrays() | prefixed("learner", snapshot.learner) | snapshot.collector
    details = {
        "iteration": snapshot.iteration,
        "steps": snapshot.steps,
        "drop": snapshot.drop,
        "envs": envs,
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


def load_checkpoint(run: Path, fresh: TrainedPolicy) -> tuple[Snapshot, float]:
    """The snapshot, and the seconds that training had taken by then."""
    arrays, details = read_arrays(run / CHECKPOINT)
    with reading(run / CHECKPOINT):
        stored = TRAINED_IN_FORMAT_1 | details["policy"]
        if fresh.observes_mask and not stored["masked"]:  # Format 1 never looked there.
            fresh = replace(fresh, masked=False, observes_mask=False)
        for key, value in fresh.details().items():
            if stored[key] != value:
                raise NatacError(
                    f"{run} was trained with a different {key.replace('_', ' ')} setting: "
                    "resume it with the same environment and network."
                )
        policy = fresh.with_arrays(arrays)
        others = (*policy.arrays(), "learner.", "best.", "recent.")
        collector = {name: array for name, array in arrays.items() if not name.startswith(others)}
        position = details["iteration"], details["steps"], details["drop"]
        best = None
        if "best" in details:
            best = Best(fresh.with_arrays(under("best", arrays)), *details["best"])
        recent = tuple(
            Best(fresh.with_arrays(under(f"recent.{number}", arrays)), steps)
            for number, steps in enumerate(details.get("recent", ()))
        )
        snapshot = Snapshot(*position, policy, under("learner", arrays), collector, best, recent)
        return snapshot, details["seconds"]
