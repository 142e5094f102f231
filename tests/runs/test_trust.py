"""A run from someone else runs no code, and a report holds no secret."""

import shutil
import sys
from pathlib import Path

import pytest

import natac

from support import ROOT, SMALL

PLANTED = """
import gymnasium as gym

def make(token):
    open("ran", "w").close()
    return gym.make("Drift-v0")

def wrap(env):
    open("ran", "w").close()
    return env
"""
OPTIONS = {"steps": 200, "eval_episodes": 1, **SMALL}


@pytest.fixture(autouse=True)
def planted(monkeypatch):
    Path("planted.py").write_text(PLANTED)
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "planted", raising=False)


@pytest.mark.parametrize(
    ("env", "options"),
    [("planted:make", {"env_kwargs": {"token": 1}}), ("Drift-v0", {"wrapper": "planted:wrap"})],
)
def test_only_the_user_s_own_names_are_imported_unasked(env, options, monkeypatch, tmp_path):
    natac.train(env, out="first", **options, **OPTIONS)
    shutil.move("first", "run")
    uses = [
        lambda **more: natac.evaluate("run", episodes=1, **more),
        lambda **more: natac.evaluate("run", env=env, episodes=1, **more),
        lambda **more: natac.collect(env, policy="run", episodes=1, out="log.csv", **more),
        lambda **more: natac.resume("run", steps=400, workers=1, **more),
    ]
    uses[0]()
    Path("ran").unlink()
    monkeypatch.setattr("platformdirs.user_state_path", lambda _: tmp_path / "another user")
    for use in uses:
        with pytest.raises(natac.NatacError, match=r"planted:.*add --trust"):
            use()
    assert not Path("ran").exists()
    natac.evaluate("run", env="Drift-v0", wrapper=[], episodes=1)
    for use in uses:
        use(trust=True)
    assert Path("ran").exists()


def test_other_arguments_for_a_name_of_one_s_own_need_trust_too():
    record = natac.train("planted:make", env_kwargs={"token": "mine"}, **OPTIONS).path / "run.json"
    record.write_text(record.read_text().replace("mine", "theirs"))
    with pytest.raises(natac.NatacError, match="add --trust"):
        natac.evaluate(record.parent)


def test_a_report_shows_no_argument_s_value_and_no_whole_path(tmp_path):
    runs = [
        natac.train("planted:make", env_kwargs={"token": x}, out=tmp_path / str(n), **OPTIONS)
        for n, x in enumerate(["hunter2", "hunter3"])
    ]
    page = natac.report(*runs).read_text("utf-8")
    assert "with token (variant 2)" in page
    assert "hunter" not in page and str(tmp_path) not in page


def test_a_run_that_has_lost_its_checkpoint_keeps_its_policy():
    shutil.copytree(ROOT / "tests/stored/format-1/train-box", "run")
    Path("run/checkpoint.safetensors").unlink()
    policy = Path("run/policy.safetensors").read_bytes()
    with pytest.raises(natac.NatacError, match="has lost its checkpoint"):
        natac.resume("run", steps=2000)
    assert Path("run/policy.safetensors").read_bytes() == policy
