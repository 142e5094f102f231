"""`--track`: an entry of `info` in the metrics, the progress, the result and the report."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose

import natac
from natac import progress
from natac.runs.metrics import OWN_COLUMNS, read_metrics

from batches import PureDrift, batch_of
from support import SMALL, Constant


class Exam(Constant):
    """The last of 1 to 4 steps pays 1 for action 1, and says so."""

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.left = self.np_random.integers(1, 5)
        return 0, {"is_success": False}

    def step(self, action):
        self.left -= 1
        passed = bool(action and not self.left)
        info = {"is_success": passed, "steps": 7, "name": "a"} | ({"won": 1} if passed else {})
        return 0, float(passed), not self.left, False, info


class PureExam(PureDrift):
    def step(self, key, state, action, params):
        *first, _, terminated, over, info = super().step(key, state, action, params)
        passed = over & (action == 1)
        return *first, passed, terminated, over, info | {"is_success": passed, "steps": 7}


@pytest.mark.parametrize(
    "env", [Exam, PureExam, *(partial(batch_of, Exam, x) for x in AutoresetMode)]
)
def test_it_is_the_mean_of_the_episodes_last_values(env):
    lines = []
    with progress.listening(lambda line, *_: lines.append(line)):
        run = natac.train(env, steps=600, track="is_success, steps", **SMALL)
    metrics = read_metrics(run.path)
    assert 0 < metrics["is_success"].mean() < 1
    assert_allclose(metrics["is_success"], metrics["episode_return"])
    assert set(metrics) - OWN_COLUMNS == {"is_success", "info_steps"}
    assert run.result["tracked"] == {"is_success": run.result["return_mean"], "steps": 7}
    assert "is_success 0." in lines[-1]
    assert "<figcaption>is_success" in natac.report(run).read_text("utf-8")


def test_an_entry_that_is_missing_or_no_number_is_named():
    with pytest.warns(natac.NatacWarning, match="ended without info") as caught:
        run = natac.train(Exam, steps=200, track=["won", "typo"], **SMALL)
    assert all(any(f"'{key}'" in str(x.message) for x in caught) for key in ("won", "typo"))
    assert np.isnan(read_metrics(run.path)["typo"]).all() and run.result["tracked"]["typo"] is None
    with pytest.raises(natac.NatacError, match=r"info\['name'\] is 'a': give a number"):
        natac.train(Exam, steps=200, track="name", **SMALL)
