"""When a run ends, which policy it keeps, and how that is scored."""

import itertools
from datetime import timedelta

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import natac
from natac.online.budget import Budget
from natac.runs.metrics import read_metrics
from natac.settings import DURATION
from natac.training.session import Training

from support import SMALL, SMALL_FLAGS, Constant, command


@pytest.mark.parametrize("given", ["90s", "1.5m", "1m30s", "1 min 30 s", 90, timedelta(seconds=90)])
def test_a_time_is_read(given):
    assert DURATION.parse("time", given) == 90


@pytest.mark.parametrize("given", ["", "0s", "-3", "ten", "10ms", "1:30", "1.2.3m"])
def test_any_other_time_is_refused(given):
    with pytest.raises(natac.NatacError, match="--time must be a time such as"):
        DURATION.parse("time", given)


def test_progress_is_that_of_the_nearer_end_and_leaves_time_to_score():
    assert Budget(1000, None, lambda: 1e9).progress(250) == 0.25
    assert Budget(1000, 100, lambda: 40, kept_back=20).progress(250) == 0.5
    assert Budget(1000, 100, lambda: 40, kept_back=20).progress(750) == 0.75
    assert Budget(None, 100, lambda: 40, kept_back=1e9).progress(10**9) == 0.8


def test_a_timed_run_ends_by_its_clock_with_its_schedules_and_can_be_extended(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(Training, "_seconds", lambda _: now[0])

    def a_second_passes(row):
        now[0] += 1

    run = natac.train("Drift-v0", time="20s", callback=a_second_passes, **SMALL)
    assert run.result["seconds"] == 19 and run.result["steps"] == 19 * 200
    kl = read_metrics(run.path)["kl"]
    assert kl[-3:].max() < 0.3 * kl[:3].max()
    assert natac.resume(run.path).result == run.result
    with pytest.raises(natac.NatacError, match="--time is the new total"):
        natac.resume(run.path, time=5)
    longer = natac.resume(run.path, time=25, workers=1, callback=a_second_passes)
    assert longer.result["steps"] == 24 * 200
    assert natac.resume(run.path, steps=6000, workers=1).result["steps"] == 6000


class Misleading(gym.Wrapper):
    """After 600 steps a copy pays for the opposite. Scoring has fresh copies, which never do."""

    steps = 0

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.steps += 1
        return observation, -reward if self.steps > 600 else reward, *rest


def misleading():
    return Misleading(gym.make("Drift-v0"))


def test_the_best_policy_is_kept_through_a_resume_and_scored_on_fresh_episodes():
    options = SMALL | {"steps": 8000}
    last, best = (natac.train(misleading, keep=x, **options) for x in ("last", "best"))
    assert best.result["return_mean"] > -15 > -30 > last.result["return_mean"]
    metrics = read_metrics(best.path)
    assert_array_equal(metrics["kl"], read_metrics(last.path)["kl"])
    chosen = metrics["greedy_return"][metrics["steps"] == best.result["kept_steps"]]
    assert chosen == np.nanmax(metrics["greedy_return"])
    again = natac.evaluate(best.path, env=misleading, episodes=10)["return_mean"]
    assert again != pytest.approx(chosen.item())
    assert natac.evaluate(best.path, env=misleading)["return_mean"] == best.result["return_mean"]

    part = natac.train(misleading, keep="best", callback=lambda x: x["steps"] < 6000, **options)
    resumed = natac.load(natac.resume(part.path, env=misleading, workers=1).path)
    assert_array_equal(resumed.policy.weights, best.policy.weights)


def test_the_result_takes_only_the_steps_that_were_allowed():
    taken = itertools.count()

    class Counted(Constant):
        def step(self, action):
            next(taken)
            return super().step(action)

    run = natac.train(Counted, steps=200, eval_episodes=3, max_steps=7, **SMALL)
    assert (next(taken), run.result["return_mean"]) == (200 + 2 * 3 * 7, 7)  # With random play.


def test_the_command_says_how_it_scored():
    flags = ("--eval-episodes", 2, "--max-steps", 9, "--keep", "best", "--workers", 1)
    done = command("train", "support:Drift-v0", "--steps", 400, *SMALL_FLAGS, *flags)
    assert "on 2 fresh episodes of at most 9 steps" in done.stdout
    assert "--keep best chose the policy of step" in done.stdout


def test_evaluate_refuses_a_keyword_of_its_other_kind():
    with pytest.raises(natac.NatacError, match="--episodes can't be used with --log"):
        natac.evaluate("absent", log="log.csv", episodes=3)
    with pytest.raises(natac.NatacError, match="--one-step needs --log"):
        natac.evaluate("absent", one_step=True)
