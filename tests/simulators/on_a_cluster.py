"""Run by test_cluster.py, inside a network namespace of its own."""

import warnings

import pytest
from numpy.testing import assert_array_equal

import natac
from benchmarks.scale.loopback_cluster import ADDRESS, cluster, rollout_workers

from support import SMALL

options = SMALL | {"steps": 1000, "at_most": {"distance": 30}}
local = natac.train("support:Drift-v0", **options)

with cluster(cores_per_node=1) as nodes:

    def kill_one(row):
        if row["iteration"] == 3:
            assert [len(rollout_workers(node)) for node in nodes] == [1, 1]
            rollout_workers(nodes[1])[0].kill()

    options |= {"ray": ADDRESS, "workers": None}
    with pytest.warns(natac.NatacWarning, match="was lost"):
        remote = natac.train("support:Drift-v0", callback=kill_one, **options)
    assert_array_equal(remote.policy.weights, local.policy.weights)
    assert all(remote.result[x] == local.result[x] for x in ("return_mean", "bounds"))

    warnings.simplefilter("ignore", natac.NatacWarning)
    for fault, message in (("raise", "the valve is stuck"), ("die", "lost 4 times in a row")):
        with pytest.raises(natac.NatacError, match=message):
            natac.train("support:Drift-v0", env_kwargs={"fault": fault, "after": 0}, **options)

with pytest.raises(natac.NatacError, match="No Ray cluster answers"):
    natac.train("support:Drift-v0", **options)
