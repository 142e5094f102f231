"""A PettingZoo team whose agents leave and join, and must know which agent they are."""

import shutil

import numpy as np
import onnxruntime
import polars as pl
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec

import natac

from support import ROOT, SMALL


class Shifts(ParallelEnv):
    """Each agent earns 1 a step at its own post, and all see the same. Post 3 would pay 5, but is
    closed. The three are present for 6, 2 and 3 steps."""

    metadata = {"name": "shifts"}  # noqa: RUF012
    possible_agents, render_mode = ("ann", "bob", "cy"), None
    HOURS = ((0, 6), (0, 2), (3, 6))

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.time = 0
        return self._seen([])

    def _seen(self, also):
        pairs = zip(self.possible_agents, self.HOURS, strict=True)
        self.agents = [name for name, hours in pairs if self.time in range(*hours)]
        names = {*self.agents, *also}
        infos = {x: {"action_mask": np.int8([1, 1, 1, 0]), "hours": 1} for x in names}
        return dict.fromkeys(names, np.ones(1, "f")), infos

    def step(self, actions):
        assert set(actions) == set(self.agents) and 3 not in actions.values()
        self.time += 1
        observations, infos = self._seen(actions)
        rewards = {x: float(post == self.possible_agents.index(x)) for x, post in actions.items()}
        left = {x: x not in self.agents for x in observations}
        return observations, rewards, left, dict.fromkeys(left, False), infos


def test_a_team_learns_each_agents_post_and_its_policy_acts_everywhere():
    run = natac.train(Shifts(), steps=4000, track="hours", **SMALL)
    assert (run.result["return_mean"], run.result["length_mean"]) == (11, 6)
    assert run.result["outcomes"]["hours"]["total"] == 11
    assert natac.evaluate("random", env=Shifts)["return_mean"] == pytest.approx(11 / 3, abs=1)

    policy, (observations, infos) = natac.load(run.path).policy, Shifts().reset()
    assert policy.act(observations, mask=infos) == {"ann": 0, "bob": 1}
    table = pl.DataFrame({"agent": ["cy", "Ann"], "observation": [1.0, 1.0], "allowed_3": 0})
    assert natac.act(run, table)["action"].to_list() == [2, 0]
    inputs = {"agent": np.arange(3), "observation": np.ones((3, 1), "f")}
    inputs["action_mask"] = np.tile([True, True, True, False], (3, 1))
    exported = onnxruntime.InferenceSession(natac.export(run)).run(["action"], inputs)
    assert_array_equal(exported, [[0, 1, 2]])
    with pytest.raises(natac.NatacError, match="dict of observations"):
        policy.act(np.ones(1))


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
def test_a_team_stored_in_format_5_scores_as_it_did_and_carries_on():
    then = natac.load(shutil.copytree(ROOT / "tests/stored/format-5/train-team", "run"))
    again = natac.evaluate(then, env=Shifts, episodes=then.config["eval_episodes"])
    assert again["return_mean"] == pytest.approx(then.result["return_mean"])
    assert natac.resume("run", env=Shifts, steps=240, workers=1).result["steps"] == 240


def test_memory_and_a_bound_resume_exactly_on_other_workers():
    options = SMALL | {"steps": 800, "memory": True, "at_most": "hours=11", "hidden": 8}
    whole = natac.train(Shifts, **options)
    assert whole.result["bounds"][0]["value"] == 11
    part = natac.train(Shifts, callback=lambda row: row["iteration"] < 2, **options)
    resumed = natac.resume(part.path, env=Shifts, workers=2)
    assert_array_equal(resumed.policy.weights, whole.policy.weights)

    observations, infos = Shifts().reset()
    _, both = whole.policy.predict(observations, action_masks=infos)
    _, one = whole.policy.predict({"ann": observations["ann"]}, both, action_masks=infos)
    assert one.keys() == {"ann"} and not np.array_equal(one["ann"], both["ann"])


def test_turns_and_unlike_agents_are_refused_in_a_sentence():
    class Unlike(Shifts):
        def action_space(self, agent):
            return spaces.Discrete(len(agent))

    for make, cause in (
        (Unlike, "differ in their action_space"),
        (lambda: parallel_to_aec(Shifts()), "takes turns"),
    ):
        with pytest.raises(natac.NatacError, match=f"{cause}.*same spaces"):
            natac.train(make)
