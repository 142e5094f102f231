import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import natac
from benchmarks.scale.loopback_cluster import isolated

from support import ROOT


def test_two_nodes_give_the_local_policy_although_a_worker_is_killed():
    if not shutil.which("unshare") or subprocess.run(isolated("true")).returncode:
        pytest.skip("needs a network namespace, to keep Ray on this machine")
    script = isolated(sys.executable, Path(__file__).with_name("on_a_cluster.py"))
    environment = os.environ | {"PYTHONPATH": f"{ROOT / 'tests'}:{ROOT}"}
    done = subprocess.run(script, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_without_ray_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(natac.NatacError, match=r"\.\[ray\]"):
        natac.train("CartPole-v1", ray="127.0.0.1:6399")


@pytest.mark.parametrize("address", ["head", "head:port", "[::1"])
def test_an_unreadable_address(address):
    with pytest.raises(natac.NatacError, match="HOST:PORT"):
        natac.train("CartPole-v1", ray=address)
