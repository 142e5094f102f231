"""Storing what `train` makes: the policy, and the checkpoint."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from natac.errors import NatacError
from natac.online.loop import Snapshot
from natac.policies.actions import Actions
from natac.policies.networks import Mlp, Network
from natac.policies.observations import Normaliser, Observations
from natac.policies.spaces import describe, rebuild
from natac.policies.trained import Policy
from natac.runs.files import prefixed, read_arrays, reading, under, write_arrays
from natac.runs.folder import CHECKPOINT, POLICY


def save_policy(run: Path, policy: Policy) -> None:
    write_arrays(run / POLICY, policy.arrays(), _policy_details(policy))


def _policy_details(policy: Policy) -> dict[str, Any]:
    return {
        "observation_space": describe(policy.observations.space),
        "action_space": describe(policy.actions.space),
        "widths": list(policy.network.widths) if isinstance(policy.network, Mlp) else None,
        "shapes": [list(shape) for shape in policy.network.shapes],
        "clip": policy.clip,
        "masked": policy.masked,
        "observes_mask": policy.observes_mask,
    }


def load_policy(run: Path, build_network: Any = None) -> Policy:
    arrays, details = read_arrays(run / POLICY)
    with reading(run / POLICY):
        observations = Observations(rebuild(details["observation_space"]))
        actions = Actions(rebuild(details["action_space"]))
        network: Network
        if details["widths"]:
            network = Mlp(tuple(details["widths"]), biased=len(details["shapes"][-1]) == 1)
        elif build_network is None:
            raise NatacError(
                f"{run} was trained with your own network: "
                "pass it again in Python, as natac.load(run, network=...)."
            )
        else:
            from natac.policies.user_network import UserNetwork

            network = UserNetwork(build_network, observations.shape, actions.outputs)
        if [list(shape) for shape in network.shapes] != details["shapes"]:
            raise NatacError(
                f"This network's weights have other shapes than {run}'s {details['shapes']}: "
                "pass the network that it was trained with."
            )
        normaliser = Normaliser(**under("normaliser", arrays))
        rest = details["clip"], details["masked"], details.get("observes_mask", False)
        return Policy(observations, actions, network, arrays["weights"], normaliser, *rest)


def save_checkpoint(run: Path, snapshot: Snapshot, envs: int, seconds: float) -> None:
    arrays = snapshot.policy.arrays() | prefixed("learner", snapshot.learner) | snapshot.collector
    details = {
        "iteration": snapshot.iteration,
        "steps": snapshot.steps,
        "drop": snapshot.drop,
        "envs": envs,
        "seconds": seconds,
        "policy": _policy_details(snapshot.policy),
    }
    write_arrays(run / CHECKPOINT, arrays, details)
    save_policy(run, snapshot.policy)


def load_checkpoint(run: Path, fresh: Policy) -> tuple[Snapshot, float]:
    """The snapshot, and the seconds that training had taken by then."""
    arrays, details = read_arrays(run / CHECKPOINT)
    with reading(run / CHECKPOINT):
        stored = {"observes_mask": False} | details["policy"]
        if fresh.observes_mask and not stored["masked"]:  # Format 1 never looked there.
            fresh = replace(fresh, masked=False, observes_mask=False)
        for key, value in _policy_details(fresh).items():
            if stored[key] != value:
                raise NatacError(
                    f"{run} was trained with a different {key.replace('_', ' ')} setting: "
                    "resume it with the same environment and network."
                )
        policy = fresh.with_arrays(arrays)
        others = (*policy.arrays(), "learner.")
        collector = {name: array for name, array in arrays.items() if not name.startswith(others)}
        position = details["iteration"], details["steps"], details["drop"]
        return Snapshot(*position, policy, under("learner", arrays), collector), details["seconds"]
