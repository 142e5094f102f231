"""Nothing that the user types is dropped."""

import argparse
import sys
from dataclasses import replace

import gymnasium as gym
import jax
import numpy as np
import pytest

import natac
from natac.cli.main import build_parser
from natac.online.settings import ALGORITHMS

from batches import PureDrift
from support import SMALL

OPERANDS = {"fit": ["log"], "score": ["log"], "collect": ["env"], "act": ["run", "table"]}
REQUIRED = {"score": ["--always"], "collect": ["--episodes", "--out"], "compare": ["--out"]}


def test_every_flag_adds_up_or_refuses_to_be_repeated():
    parser = build_parser()
    (commands,) = (x for x in parser._actions if isinstance(x, argparse._SubParsersAction))
    lists = set()
    for name, command in commands.choices.items():
        for action in command._actions:
            if not action.option_strings or action.nargs == 0 or action.choices:
                continue
            flag = action.option_strings[0]
            others = [x for x in REQUIRED.get(name, []) if flag not in (x, "--proposed")]
            line = [name, *OPERANDS.get(name, ["x"]), *(f"{x}=1" for x in others)]
            try:
                given = parser.parse_args([*line, flag, "a=1", flag, "b=2"])
            except natac.NatacError as error:
                assert "is given twice" in str(error)
            else:
                assert len(vars(given)[action.dest]) == 2
                lists.add(flag[2:])
    columns = {"state", "categorical", "quantity", "adjust", "ignore", "outcomes", "action"}
    columns |= {"cost", "at-most", "at-least"}
    assert lists == columns | {"limit", "log", "track", "wrapper", "env-arg", "algo"}


class Reads:
    """Notes which settings the learner and the sampler look at."""

    def __init__(self, kind, monkeypatch):
        self.names = set()

        def look(settings, name):
            if sys._getframe(1).f_code.co_name not in (
                "replace",
                "_replace",
            ):  # Those copy them all.
                self.names.add(name)
            return object.__getattribute__(settings, name)

        monkeypatch.setattr(kind, "__getattribute__", look)


class Done(Exception):
    pass


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_setting_reaches_the_policy_the_sampler_or_the_update(algo, monkeypatch):
    from natac.online.compiling import CompiledUpdate
    from natac.training import session as training

    monkeypatch.setattr("natac.online.learner._updates_for", lambda *_: [])
    build, reads = training.first_policy, []

    def first_policy(*arguments):  # Before this, the settings are only copied.
        reads.append(Reads(ALGORITHMS[algo], monkeypatch))
        return build(*arguments)

    def traced(self, *inputs):
        jax.eval_shape(self._policy_half, *inputs)
        raise Done

    monkeypatch.setattr(training, "first_policy", first_policy)
    monkeypatch.setattr(CompiledUpdate, "__call__", traced)
    monkeypatch.setattr(CompiledUpdate, "skipped", traced)
    with pytest.raises(Done):
        natac.train("support:Everything", algo=algo, steps=200, **SMALL)
    # The scorer reads the first from the record, and the second counts after an update.
    assert ALGORITHMS[algo].flags().keys() - reads[0].names == {"eval_every", "catch_up"}


@pytest.mark.parametrize(
    ("env", "given"),
    [
        ("CartPole-v1", {"initial_std": 0.5}),
        ("CartPole-v1", {"algo": "nac-replay", "noise": 0.3}),
        ("Pendulum-v1", {"entropy_bonus": 0.1}),
        ("Pendulum-v1", {"learn_std": False, "falling_std": 0.5}),
        ("Pendulum-v1", {"algo": "npg", "step_size": 0.1, "kl": 0.1}),
        ("Pendulum-v1", {"critic": print, "critic_hidden": 8}),
        ("Pendulum-v1", {"network": print, "hidden": 8}),
        (lambda: gym.make_vec("CartPole-v1", 2), {"stagger": True}),
        (PureDrift, {"workers": 2}),
        ("CartPole-v1", {"envs": 10**7}),
        ("CartPole-v1", {"envs": 10**4}),
    ],
)
def test_a_setting_that_can_have_no_effect_here_is_refused(env, given):
    with pytest.raises(natac.NatacError, match="--" + [*given][-1].replace("_", "-")):
        natac.train(env, steps=1, **given)


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
def test_noise_that_is_not_learned_stays_and_a_start_takes_the_noise_that_is_given():
    quick = {"steps": 400, "eval_episodes": 1, "max_steps": 5, **SMALL}
    run = natac.train("Walker2d-v5", learn_std=False, **quick)
    np.testing.assert_allclose(np.exp(run.policy.weights[-6:]), 0.4, rtol=1e-5)
    quiet = replace(run.policy, weights=run.policy.weights - 1)
    start = natac.Run(run.path, quiet, run.config)
    again = natac.train("Walker2d-v5", start=start, initial_std="auto", catch_up=400, **quick)
    np.testing.assert_allclose(np.exp(again.policy.weights[-6:]), 0.4, rtol=1e-5)
