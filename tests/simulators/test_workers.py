"""What works on one worker works on many."""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import natac
from natac.simulators.hosts.factory import PackedFactory
from natac.simulators.hosts.processes import ChildProcess

from support import ENVIRONMENT, SMALL

SCRIPT = """
import importlib.util, pathlib, sys
import gymnasium as gym, natac, support
import shop

sys.path.append(pathlib.Path("elsewhere"))
found = importlib.util.spec_from_file_location("unlisted", "elsewhere/by_path.py")
sys.modules["unlisted"] = unlisted = importlib.util.module_from_spec(found)
found.loader.exec_module(unlisted)

class Mine(gym.Wrapper):
    metadata = {}

    def __init__(self):
        super().__init__(unlisted.Wrapped(gym.make("Shop-v0")))

gym.register("Mine-v0", "__main__:Mine")
for env, workers in (("Mine-v0", 1), ("Mine-v0", 2), (lambda: gym.make("Mine-v0"), 2)):
    run = natac.train(env, steps=200, envs=4, batch_size=200, workers=workers)
    print(run.result["return_mean"])
"""


def test_workers_have_the_programs_classes_and_registrations():
    Path("elsewhere").mkdir()
    Path("elsewhere/by_path.py").write_text("import gymnasium\nclass Wrapped(gymnasium.Wrapper): 0")
    Path("shop.py").write_text(
        "import gymnasium\ngymnasium.register('Shop-v0', 'support:Drift', max_episode_steps=9)"
    )
    Path("script.py").write_text(SCRIPT)  # It has no main guard.
    done = subprocess.run([sys.executable, "script.py"], env=ENVIRONMENT, capture_output=True)
    assert done.returncode == 0, done.stderr
    alone, *shared = done.stdout.split()
    assert shared == [alone, alone]


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    """As in a Windows venv, `sys.executable` starts the real interpreter as its child."""
    path = tmp_path / "python"
    path.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    path.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(path))


def test_workers_run_behind_a_launcher_and_their_notes_come_back(launcher):
    def make():
        import gymnasium as gym

        import support

        env = gym.make("Drift-v0")
        env.close = lambda: os.getpid() == parent or support.no_such_thing
        return env

    parent = os.getpid()
    with pytest.warns(natac.NatacWarning, match="AttributeError as it was closed"):
        assert natac.train(make, steps=200, **SMALL | {"workers": 2}).result["steps"] == 200


def test_a_busy_worker_behind_a_launcher_ends_when_it_is_stopped(launcher):
    child = ChildProcess(lambda: time)
    child.send("time")
    child.receive()
    child.send("sleep", 600)
    child.stop()
    with pytest.raises(natac.NatacError, match="A worker died"):
        child.receive()
    child.close()


def test_a_network_that_no_module_holds_reaches_a_worker():
    import equinox as eqx
    import jax

    class Scaled(eqx.Module):
        layer: eqx.nn.Linear
        factor: float = eqx.field(static=True, default=2.0)

        def __call__(self, row):
            return self.factor * self.layer(row)

    class Outer(eqx.Module):
        inner: Scaled

        def __init__(self, key):
            super().__init__()
            self.inner = Scaled(eqx.nn.Linear(2, 1, key=key))

    def build():
        module = Outer(jax.random.key(0))
        return len(jax.tree.leaves(module)), module.inner(np.ones(2)).item()

    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).open())"
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(PackedFactory(build)), capture_output=True
    )
    assert done.stdout.decode().strip() == str(build()), done.stderr
