"""Simulators that step in batches: a VectorEnv in each autoreset mode, and gymnax's interface."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.testing import assert_allclose, assert_array_equal

import natac
from natac.errors import NatacWarning
from natac.online.sources.fused import Fused
from natac.online.sources.on_policy import OnPolicy
from natac.policies.actions import Actions
from natac.policies.neural.observations import Observations
from natac.simulators.compiled import collector as compiled
from natac.simulators.recipe import Recipe
from natac.simulators.sampling import Sampling
from natac.simulators.simulator import Simulator

from batches import Countdown, PureDrift, batch_of
from support import SMALL, Everything, neural_policy

pytestmark = pytest.mark.filterwarnings("ignore:The policy does not see")


def collected(source, sampling, envs=4):
    simulator = Simulator(source, Recipe.of(source), envs, seed=0)
    policy = neural_policy(simulator, masked=simulator.has_mask)
    with closing(simulator.collector(policy, envs, 1, None)) as collector:
        collector.restore({})
        return collector.collect(policy, sampling, 1)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_no_reset_is_a_step_and_a_time_limit_has_its_true_last_observation_and_mask(mode):
    batch, episodes, _ = collected(partial(batch_of, Countdown, mode), Sampling(40))
    time = batch.inputs.observations.argmax(-1)
    next_time = batch.next_inputs.observations.argmax(-1)
    assert (batch.rewards == 1).all()
    assert_array_equal(next_time, time + 1)
    assert_array_equal(time[1:], np.where(batch.ended, 0, next_time)[:-1])
    cut = batch.truncated
    assert cut.any() and (next_time[cut] == 4).all()
    assert_array_equal(
        batch.next_inputs.masks[~batch.terminated],
        batch.next_inputs.observations[~batch.terminated],
    )
    assert {x[:2] for x in episodes} == {(length, length) for length in (1, 2, 3, 4)}


def test_steps_dropped_to_wait_for_a_reset_leave_a_mark_for_a_learner_that_reads_on():
    source = partial(batch_of, Countdown, AutoresetMode.NEXT_STEP)
    batch = collected(source, Sampling(20), envs=16).batch
    assert batch.restarted[-1].any() and not batch.restarted[:-1].any()
    assert not (batch.restarted & (batch.terminated | batch.truncated)).any()


def test_a_last_observation_that_a_reset_overwrote_is_noted():
    with pytest.warns(NatacWarning, match="reuses its observation array"):
        collected(partial(batch_of, "Drift-v0", AutoresetMode.SAME_STEP), Sampling(25))


class Clocks(VectorEnv):
    """A user's own, which resets in the step that ends an episode."""

    single_observation_space, single_action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self, num_envs, mode=None, gives_final=False, reward=1.0):
        self.num_envs, self.gives_final, self.reward = num_envs, gives_final, reward
        self.metadata = {"autoreset_mode": mode} if mode else {}

    def reset(self, *, seed=None, options=None):
        self.time = np.arange(self.num_envs, dtype=np.float32)[:, None] % 3
        return self.time, {}

    def step(self, actions):
        self.time += 1
        cut = self.time[:, 0] == 3
        info = {"final_obs": self.time.copy()} if self.gives_final else {}
        self.time[cut] = 0
        return self.time, np.full(self.num_envs, self.reward), cut & False, cut, info


def test_an_undeclared_mode_is_found_from_the_final_observation():
    batch = collected(partial(Clocks, gives_final=True), Sampling(9)).batch
    assert_array_equal(batch.next_inputs.observations, batch.inputs.observations + 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "is no reset.*autoreset_mode"),
        ({"mode": AutoresetMode.SAME_STEP}, "final_obs"),
        ({"mode": AutoresetMode.DISABLED}, "reset_mask"),
        ({"gives_final": True, "reward": np.nan}, "reward holds NaN"),
    ],
)
def test_a_batch_that_would_be_misread_is_refused(options, message):
    with pytest.raises(natac.NatacError, match=message):
        collected(partial(Clocks, **options), Sampling(9))


def test_who_sets_the_number_of_copies():
    def copies(source, asked=None):
        return Simulator(source, Recipe.of(source), asked, seed=0).envs

    fixed = partial(Clocks, num_envs=5, gives_final=True)
    assert [copies(Clocks), copies(Clocks, 7), copies(fixed), copies(fixed, 7)] == [None, 7, 5, 7]
    with pytest.raises(natac.NatacError, match="has 5 environments, and the run 7"):
        copies(fixed(), 7)


@pytest.mark.slow
def test_gymnasium_s_native_batch_learns_and_is_scored_again_by_name():
    run = natac.train("gymnasium:make_vec", env_kwargs={"id": "CartPole-v1"}, steps=30_000)
    assert run.config["settings"]["envs"] == 64
    assert run.result["return_mean"] > 300
    assert natac.evaluate(run)["return_mean"] == run.result["return_mean"]
    assert natac.evaluate(run, env="CartPole-v1")["return_mean"] > 300


def test_a_lent_batch_with_every_space_stays_open_and_within_its_masks():
    batch = batch_of(Everything, AutoresetMode.NEXT_STEP, 4)
    run = natac.train(batch, steps=600, eval_every=1, **SMALL)
    assert not batch.closed
    assert run.policy.masked


def test_a_compiled_simulator_learns_resumes_exactly_and_collects():
    options = SMALL | {"steps": 4000}
    whole = natac.train("batches:PureDrift", **options)
    part = natac.train("batches:PureDrift", callback=lambda row: row["iteration"] < 7, **options)
    assert_array_equal(natac.resume(part.path).policy.weights, whole.policy.weights)
    assert natac.evaluate(whole, env="Drift-v0")["return_mean"] > -15
    log = natac.collect("batches:PureDrift", episodes=2, policy=whole, out="log.csv")
    assert log["rows"] == 2 * 23


@pytest.mark.parametrize("asked", [{}, {"algo": "nac-dd-theory"}])
def test_one_program_learns_what_a_rollout_and_then_an_update_do(asked, monkeypatch):
    options = SMALL | asked | {"steps": 400}
    fused = natac.train(PureDrift, **options)
    assert "as one program" in natac.report(fused).read_text("utf-8")
    monkeypatch.setattr(Fused, "round", OnPolicy.round)
    apart = natac.train(PureDrift, **options).policy.arrays()
    for name, array in fused.policy.arrays().items():
        assert_allclose(array, apart[name], atol=5e-3)


def test_a_compiled_simulator_is_blamed_for_its_nan():
    class Broken(PureDrift):
        def step_env(self, key, state, action, params):
            point, state, reward, *rest = super().step_env(key, state, action, params)
            return point, state, jnp.where(state.time > 9, jnp.nan, reward), *rest

    with pytest.raises(natac.NatacError, match="reward holds NaN"):
        natac.train(Broken, steps=400, **SMALL)


def test_a_nan_in_a_dropped_step_is_blamed_too():
    class Broken(PureDrift):
        def step_env(self, key, state, action, params):
            point, state, reward, *rest = super().step_env(key, state, action, params)
            return point, state, jnp.where(state.time == 2, jnp.nan, reward), *rest

    options = {"algo": "nac-dd-theory", "batch_size": 4, "drop": 2, "gamma": 0.999999}
    with pytest.raises(natac.NatacError, match=r"reward holds NaN.*copy 0"):
        natac.train(Broken, steps=1, **options)


@pytest.mark.parametrize("squash", [False, True])
def test_compiled_code_reads_and_writes_every_space_as_numpy_does(squash):
    actions = Actions(Everything.action_space, squash)
    seen = Observations(Everything.observation_space)
    samples = actions.plain(np.zeros((50, 0), bool)).sample(np.random.default_rng(0))
    samples[:, : actions.continuous] *= 2
    found, wanted = compiled._decoded(actions, jnp.asarray(samples)), actions.stacked(samples)
    for leaf in actions.leaves:
        assert_allclose(leaf.pick(found), leaf.pick(wanted), rtol=1e-5, atol=1e-6)
    stacked = gym.vector.utils.batch_space(seen.space, 50).sample()
    assert_array_equal(compiled._encoded(seen, stacked), seen.encode(stacked))
