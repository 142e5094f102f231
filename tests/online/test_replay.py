"""nac-replay as its users meet it."""

import shutil
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natac
from natac.runs import checkpoint
from natac.runs.metrics import read_metrics
from natac.training import session as training

from support import SMALL, SMALL_REPLAY, Drift, Everything

# The ring goes round twice.
DRIFT = SMALL_REPLAY | {"steps": 2000, "buffer_size": 800, "updates_per_step": 0.4}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return natac.train("support:Drift-v0", out=tmp_path_factory.mktemp("run"), **DRIFT)


def assert_same(run, unbroken):
    assert_array_equal(run.policy.weights, unbroken.policy.weights)
    expected, found = read_metrics(unbroken.path), read_metrics(run.path)
    for name in expected:
        if "seconds" not in name:
            assert_array_equal(found[name], expected[name])


def buffer_files():
    return {path.name: path.stat().st_mtime_ns for path in Path("run/buffer").iterdir()}


def test_it_learns_from_few_steps(unbroken):
    assert np.nanmean(read_metrics(unbroken.path)["episode_return"][:3]) < -25
    assert unbroken.result["return_mean"] > -13
    assert "TD error" in natac.report(unbroken, out="page.html").read_text("utf-8")


def test_the_workers_do_not_change_the_policy(unbroken):
    assert_same(natac.train("support:Drift-v0", **DRIFT | {"workers": 2}), unbroken)


def test_it_resumes_exactly_and_writes_each_step_once(unbroken, monkeypatch):
    natac.train("Drift-v0", out="run", callback=lambda row: row["iteration"] < 7, **DRIFT)
    before = buffer_files()
    assert sorted(before) == ["000000001-000000001.safetensors", "000000002-000000007.safetensors"]

    def die(*_):
        raise natac.NatacError("between the buffer's file and the checkpoint")

    with monkeypatch.context() as patch, pytest.raises(natac.NatacError, match="between"):
        patch.setattr(checkpoint, "save_checkpoint", die)
        natac.resume("run", workers=1)
    assert len(buffer_files()) == 3

    natac.resume("run", workers=1, callback=lambda row: row["iteration"] < 13)
    after = buffer_files()
    assert [name[16:19] for name in sorted(after)] == ["007", "008", "013"]
    assert after[max(before)] == before[max(before)]

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    assert_same(natac.resume("run", workers=1), unbroken)
    assert len(buffer_files()) == 8


def test_a_finished_run_can_be_extended_while_it_has_its_buffer(unbroken):
    shutil.copytree(unbroken.path, "run")
    assert natac.resume("run", steps=2100, workers=1).result["steps"] == 2100
    Path("run/buffer", min(buffer_files())).unlink()
    with pytest.raises(natac.NatacError, match="lacks the steps of update 14"):
        natac.resume("run", steps=3000, workers=1)
    assert natac.resume("run").result["steps"] == 2100
    natac.train("Drift-v0", steps=200, out="run", overwrite=True, **SMALL)
    assert not Path("run/buffer").exists()


def test_a_buffer_that_can_not_fit_is_refused_before_anything_is_written():
    with pytest.raises(natac.NatacError, match=r"19,000\.0 GB.*lower --buffer-size"):
        natac.train("Drift-v0", out="run", steps=1e12, buffer_size=1e12, **SMALL_REPLAY)
    assert not Path("run").exists()


@pytest.mark.slow
def test_every_space_learns_within_its_mask_and_exports():
    run = natac.train(
        Everything,
        steps=1600,
        **SMALL_REPLAY | {"critic_minibatch": 32, "warm_up": 200, "kl": 0.03},
    )
    env = Everything()
    assert run.result["return_mean"] > 4.1  # The best is 4.5, and random play gets 1.9.
    seen = [(env.reset(seed=seed)[0], env.action_masks()) for seed in range(200)]
    cue, masks = np.array([x["cue"] for x, _ in seen]), np.array([mask for _, mask in seen])
    rest = tuple(np.array([x["rest"][n] for x, _ in seen]) for n in range(3))
    inputs = {f"observation_rest_{n}": x for n, x in enumerate((*rest[:2], np.int64(rest[2])))}
    dial, *choices, _ = onnxruntime.InferenceSession(natac.export(run)).run(
        None, inputs | {"observation_cue": cue, "action_mask": masks}
    )
    expected = natac.load(run.path).policy.act({"cue": cue, "rest": rest}, mask=masks)
    assert_allclose(dial, expected["dial"], rtol=1e-5, atol=1e-6)
    assert abs(dial[:, 0, 0] - (12 + 6 * (cue - 5))).mean() < 1
    for found, wanted in zip(choices, expected["rest"], strict=True):
        assert_array_equal(found, wanted)


def test_nac_names_it_after_a_slow_simulator_only():
    def slowly(reward):
        time.sleep(0.002)
        return reward

    def slow():
        return gym.wrappers.TransformReward(gym.wrappers.TimeLimit(Drift(), 5), slowly)

    assert "ms a step" not in str(natac.train("Drift-v0", steps=600, **SMALL).result["notes"])
    with pytest.warns(natac.NatacWarning, match="ms a step: --algo nac-replay"):
        natac.train(slow, steps=1400, **SMALL)
