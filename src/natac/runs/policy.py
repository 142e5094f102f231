"""A run's policy file, of any kind."""

from pathlib import Path
from typing import Any

from natac.errors import NatacError, typed
from natac.policies.contract import Policy, Storable
from natac.runs import migrations
from natac.runs.files import read_arrays, reading, write_arrays
from natac.runs.folder import POLICY


def save_policy(run: Path, policy: Storable) -> None:
    write_arrays(run / POLICY, policy.arrays(), policy.details())


def load_policy(run: Path, record: dict[str, Any], network: Any, features: Any) -> Policy:
    """Each kind is imported here, since neither needs the other's libraries."""
    if record["kind"] == "train" and not (run / POLICY).exists() and not record.get("result"):
        raise NatacError(f"{run} has not saved a policy yet: run `{typed('natac resume', run)}`.")
    arrays, details = read_arrays(run / POLICY)
    with reading(run / POLICY):
        if record["kind"] == "train":
            from natac.policies.neural.policy import NeuralPolicy
            from natac.policies.neural.team import as_used

            return as_used(
                NeuralPolicy.from_arrays(arrays, migrations.neural_policy(details), network)
            )
        from natac.policies.tables.amounts import AmountsPolicy
        from natac.policies.tables.constrained import Constrained, TreePolicy
        from natac.policies.tables.fitted import FittedPolicy

        arrays, details = migrations.fitted_policy(arrays, details, record["columns"])
        kinds = {None: FittedPolicy} | {x.kind: x for x in (Constrained, TreePolicy, AmountsPolicy)}
        policy = kinds[details.get("kind")].from_arrays(arrays, details, features)
        policy.fingerprint = record.get("fingerprint")
        return policy
