"""A run's policy file, of any kind and any format."""

from functools import partial
from pathlib import Path
from typing import Any

from natac.errors import NatacError, typed
from natac.policies.contract import Policy, Storable
from natac.runs.files import read_arrays, reading, write_arrays
from natac.runs.folder import POLICY

TRAINED_IN_FORMAT_1 = {"observes_mask": False, "squash": False, "memory": False, "pictures": False}
TRAINED_IN_FORMAT_1 |= {"greedy": True, "rounded": True}


def save_policy(run: Path, policy: Storable) -> None:
    write_arrays(run / POLICY, policy.arrays(), policy.details())


def load_policy(run: Path, record: dict[str, Any], network: Any, features: Any) -> Policy:
    """Each kind is imported here, since neither needs the other's libraries."""
    if record["kind"] == "train" and not (run / POLICY).exists() and not record.get("result"):
        raise NatacError(f"{run} has not saved a policy yet: run `{typed('natac resume', run)}`.")
    arrays, details = read_arrays(run / POLICY)
    with reading(run / POLICY):
        if record["kind"] == "train":
            from natac.policies.remembering import RememberingPolicy
            from natac.policies.seeing import SeeingPolicy
            from natac.policies.trained import TrainedPolicy

            own = network and partial(own_network, network)
            variants = {"memory": RememberingPolicy, "pictures": SeeingPolicy}
            kind: Any = next((x for key, x in variants.items() if details.get(key)), TrainedPolicy)
            return kind.from_arrays(arrays, TRAINED_IN_FORMAT_1 | details, own)
        from natac.policies.constrained import Constrained, TreePolicy
        from natac.policies.fitted import FittedPolicy

        details["schema"].setdefault("spelling", _spelling_of_format_1(record["columns"]))
        kinds = {None: FittedPolicy} | {x.kind: x for x in (Constrained, TreePolicy)}
        policy = kinds[details.get("kind")].from_arrays(arrays, details, features)
        policy.fingerprint = record.get("fingerprint")
        return policy


def own_network(build: Any, shape: tuple[int, ...], outputs: int) -> Any:
    if build is None:
        return None
    from natac.policies.user_network import UserNetwork  # It loads JAX.

    return UserNetwork(build, shape, outputs)


def _spelling_of_format_1(columns: dict[str, Any]) -> dict[str, Any]:
    """It kept only the flags that `fit` was given, and took 1.234 as a fraction without one."""
    decimal = columns.get("decimal") or "point"
    dialect = ";" if decimal == "comma" else ","
    return {"decimal": decimal, "dialect": dialect, "date_order": columns.get("date_order")}
