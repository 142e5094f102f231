"""What is saved is as good as what was trained."""

from dataclasses import replace

import gymnasium as gym
import pytest

import natac
from natac.online.learner import Learner

from support import SMALL

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


@pytest.mark.parametrize("keep", [{}, {"keep": "last"}])
def test_a_last_update_that_breaks_the_policy_is_not_saved_unless_asked(keep, monkeypatch):
    advance = Learner.advance

    def breaking(self, iteration, progress):
        done = advance(self, iteration, progress)
        if iteration == 20:
            self.policy = replace(self.policy, weights=0 * self.policy.weights)
        return done

    monkeypatch.setattr(Learner, "advance", breaking)
    run = natac.train("Drift-v0", steps=4000, **keep, **SMALL)
    assert (run.result["return_mean"] > -15) == (not keep)
    assert run.result.get("kept_steps") == (None if keep else 3800)
    assert natac.evaluate(run.path)["return_mean"] == run.result["return_mean"]


def test_the_best_policy_is_checked_again_in_another_simulator():
    def make(bonus):
        return lambda: gym.wrappers.TransformReward(gym.make("Drift-v0"), lambda x: x + bonus)

    path = natac.train(make(10), steps=400, keep="best", **SMALL).path
    assert natac.resume(path, steps=3000, env=make(0), workers=1).result["kept_steps"] > 400
