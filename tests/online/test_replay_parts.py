"""The buffer, the bins and the Q critic of nac-replay, against what is known exactly."""

import itertools
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from natac import tabular
from natac.neural import candidates
from natac.neural.actor import Actor
from natac.neural.bins import ReturnRange, project
from natac.neural.distribution import Distribution
from natac.online import buffer, schedules, temperature
from natac.online.algorithms import nac_replay
from natac.online.learner import task_of
from natac.online.settings import NacReplay
from natac.online.sources.buffer_size import step_of
from natac.online.sources.replay import Replay
from natac.policies.actions import Actions
from natac.policies.neural.network import Inputs
from natac.runs.buffer import StoredBuffer
from natac.simulators.batch import Batch
from natac.simulators.recipe import Recipe
from natac.simulators.simulator import Simulator
from natac.training.first_policy import first_policy

from support import neural_policy, trajectory

KEY = jax.random.key(0)


def steps(rewards, terminated=(), truncated=()):
    """One environment, whose observation is the time."""
    time = np.arange(len(rewards), dtype=np.float32)[:, None, None]
    flags = [np.isin(time[..., 0], x) for x in (terminated, truncated, ())]
    before, after = (Inputs(x, time[..., :0], time[..., :0]) for x in (time, time + 0.5))
    return Batch(before, time, np.float32(rewards)[:, None], {}, after, *flags)


def ring_of(batch, rows):
    ring, count = buffer.empty(jax.tree.map(lambda x: x[0], batch), rows), len(batch.rewards)
    for time in range(0, count, 2):
        ring = buffer.written(ring, jax.tree.map(lambda x, t=time: x[t : t + 2], batch), time, 2)
    return buffer.Buffer(ring, count, min(count, rows))


def test_a_window_stops_at_an_end_and_at_the_seam_and_bootstraps_at_a_time_limit():
    ring = ring_of(steps(np.arange(14), terminated=[5], truncated=[7]), rows=10)
    expected = {  # The first step: the last step, and the discount on what follows it.
        4: (5, 0),
        5: (5, 0),
        6: (7, 0.25),
        7: (7, 0.5),
        8: (10, 0.125),  # The ring's last row, then its first.
        11: (13, 0.125),
        12: (13, 0.25),  # The oldest step is in the next row.
        13: (13, 0.5),
    }
    windows = ring.windows(np.array(list(expected)), np.zeros(len(expected), int), 3, 0.5)
    for row, (first, (last, discount)) in enumerate(expected.items()):
        assert windows.inputs.observations[row] == windows.actions[row] == first
        assert windows.next_inputs.observations[row] == last + 0.5
        assert windows.discounts[row] == discount
        assert windows.rewards[row] == sum(t * 0.5 ** (t - first) for t in range(first, last + 1))


def test_the_warm_up_is_a_share_of_a_short_run_and_a_count_in_a_long_one():
    def first_warm(total, **given):
        taken = np.arange(0, total, 100)
        warm = schedules.is_warm(NacReplay(**given), taken / total, taken // 4)
        return taken[warm.argmax()]

    assert [first_warm(10_000), first_warm(10**6)] == [500, 10_000]
    assert first_warm(10_000, warm_up=3000) == 3000


@pytest.mark.parametrize(("taken", "held"), [(6, range(6)), (14, range(4, 14))])
def test_draws_reach_every_step_that_is_held_and_no_other(taken, held):
    ring = ring_of(steps(np.ones(taken)), rows=10)
    drawn = jax.jit(lambda ring: ring.draw(SimpleNamespace(sequence=1), None, KEY, 2000, 3, 0.5))(
        ring
    )
    assert_array_equal(
        np.unique(drawn.next_inputs.observations - drawn.inputs.observations), [0.5, 1.5, 2.5]
    )
    assert_array_equal(np.unique(drawn.inputs.observations), held)


def filled(env, batches, **given):
    """A replay source after so many batches, its policy, and what was collected."""
    settings = NacReplay(envs=2, batch_size=40, hidden=(8,), **given)
    simulator = Simulator(env, Recipe.of(env), 2, seed=0)
    policy = first_policy(simulator, settings, None, seed=0)
    store = StoredBuffer(Path("run"), step_of(policy, ()), batches_kept=4)
    source, collected = Replay(None, settings, policy, store, 0), []
    with closing(simulator.collector(policy, 2, 1, None)) as collector:
        collector.restore({})
        for number in range(1, batches + 1):
            collected.append(collector.collect(policy, settings.sampling(), number))
            source._add(number, *source._as_kept(collected[-1].batch, collected[-1].frames))
    return source, policy, collected


class Film(gym.Env):
    """Each frame is the one before, a shade lighter. Episodes last 4 steps."""

    observation_space, action_space = spaces.Box(0, 255, (18, 18), np.uint8), spaces.Discrete(2)

    def __init__(self, terminates=True):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.first, self.time = self.np_random.integers(200, size=(18, 18), dtype=np.uint8), 0
        return self.first, {}

    def step(self, action):
        self.time += 1
        over = self.time == 4
        return self.first + self.time, 0.0, over and self.terminates, over > self.terminates, {}


@pytest.mark.parametrize(("terminates", "frames", "held"), [(True, 40, 80), (False, 50, 60)])
def test_the_buffer_keeps_a_frame_once_and_never_draws_one_that_is_gone(terminates, frames, held):
    source, policy, _ = filled(partial(Film, terminates), 11)
    ring, kept = source._buffer, np.asarray(source._frames)
    assert (kept.dtype, set(source._frame_counts)) == (np.uint8, {frames})
    assert ring.held >= held
    windows = ring.draw(Actor.of(policy), None, KEY, 2000, 3, 0.5)
    before, after = (kept[x.observations[:, 0]] for x in (windows.inputs, windows.next_inputs))
    bootstraps = np.asarray(windows.discounts > 0)
    assert_array_equal(
        (after - before).sum(axis=1)[bootstraps], 18 * 18 * windows.lengths[bootstraps]
    )


def test_a_sequence_s_memory_is_that_of_today_s_weights():
    source, policy, collected = filled(lambda: gym.make("Drift-v0"), 3, memory=True)
    actor = Actor.of(policy, sequence=16)
    draw = jax.jit(lambda weights: source._buffer.draw(actor, weights, KEY, 256, 3, 0.5))
    windows, changed = draw(policy.weights), draw(1.5 * policy.weights)
    for side in ("inputs", "next_inputs"):
        real, drawn = [getattr(x.batch, side) for x in collected], getattr(windows, side)
        seen, memory = (np.reshape([x[n] for x in real], (120, -1)) for n in (0, 1))
        rows = (np.asarray(drawn.observations) == seen.T).argmax(axis=1)
        assert_allclose(drawn.memory, memory[rows], atol=1e-5)
        assert abs(getattr(changed, side).memory - memory[rows]).max() > 0.1


def test_the_range_runs_through_a_time_limit_and_finds_a_late_prize():
    def seen(*args, **ends):
        batch = steps(*args, **ends)
        return ReturnRange.empty(1).updated(batch.rewards, batch.terminated, 0.9)[1:]

    fifths = range(4, 200, 5)
    assert seen(np.ones(200), truncated=fifths) == pytest.approx((0, 10))
    assert seen(np.ones(200), terminated=fifths) == pytest.approx((0, 4.0951))
    assert seen(np.r_[-np.ones(199), 3]) == pytest.approx((-10, 3))


def test_projecting_keeps_the_mean_within_the_bins():
    rng, bins = np.random.default_rng(0), np.linspace(-1, 3, 9)
    probabilities, returns = rng.dirichlet(np.ones(5), 20), rng.uniform(-2, 4, (20, 5))
    projected = project(probabilities, returns, bins)
    assert_allclose(projected.sum(axis=1), 1, rtol=1e-5)
    assert_allclose(projected @ bins, (probabilities * returns.clip(-1, 3)).sum(axis=1), atol=1e-5)


@pytest.mark.parametrize(("options", "error"), [((3, 2), 1e-5), ((9, 8), 0.01)])
def test_candidates_give_the_expectation_and_its_gradient(options, error):
    """Exactly while the combinations are few, and without bias after that."""
    rng, actions, rows = np.random.default_rng(0), Actions(spaces.MultiDiscrete(options)), 4000
    logits, worth = rng.normal(size=(2, sum(options)))
    logits[1] = -1e9

    def heads(logits):
        return tuple(jax.nn.log_softmax(logits[block]) for block in actions.logit_blocks)

    def estimate(logits):
        log_p = tuple(jnp.tile(x, (rows, 1)) for x in heads(logits))
        policy = Distribution(jnp.zeros((rows, 0)), jnp.zeros(0), log_p)
        tried, _ = candidates.candidates(actions, policy, KEY)
        return (tried.weights * jnp.sin(tried.features @ worth)).sum(axis=0).mean()

    def exact(logits):
        first, second = heads(logits)
        i, j = np.array(list(itertools.product(*map(range, options)))).T
        return jnp.exp(first[i] + second[j]) @ np.sin(worth[i] + worth[options[0] + j])

    found, wanted = (jax.jit(jax.value_and_grad(f))(logits) for f in (estimate, exact))
    assert_allclose(np.hstack(found), np.hstack(wanted), atol=error)


def test_a_squashed_action_s_entropy_agrees_with_an_estimate_from_its_samples():
    actions, rows = Actions(spaces.Box(-1, 1), squash=True), 20_000
    box = np.random.default_rng(0).normal(0.7, 0.6, (rows, 1))
    policy = Distribution(np.full((rows, 1), 0.7), np.full((rows, 1), np.log(0.6)), ())
    expected = stats.differential_entropy(np.ravel(actions.stacked(box)))
    assert_allclose(temperature.entropies(actions, policy, box), [expected, 0], atol=0.02)


def fixed_point(mdp, logger, policy, n):
    """Of Q ← n rewards, the last n − 1 of them by the logger's actions, then the policy's Q."""
    follow, finish = (
        mdp.gamma * (mdp.transitions[..., None] * x).reshape(x.size, x.size)
        for x in (logger, policy)
    )
    powers = [np.linalg.matrix_power(follow, k) for k in range(n)]
    system = np.eye(policy.size) - powers[-1] @ finish
    return np.linalg.solve(system, sum(powers) @ mdp.rewards.ravel()).reshape(policy.shape)


@pytest.mark.parametrize("n", [1, 3])
def test_the_critic_finds_a_policy_s_q_from_another_policy_s_steps(n):
    mdp, rows = tabular.garnet(4, 3, gamma=0.7), 20_000
    # The best action of each state is closed, although the logger took it.
    is_open = mdp.rewards < mdp.rewards.max(axis=1, keepdims=True)
    odds = np.exp(logits := -4 * mdp.rewards) * is_open
    policy, logger = odds / odds.sum(axis=1, keepdims=True), mdp.uniform_policy()
    log = trajectory(mdp, logger, rows + 1)
    state, action, reward = (log[x].to_numpy()[:, None] for x in ("state", "action", "reward"))
    seen, masks, never = np.eye(4)[state], is_open[state], np.zeros((rows, 1), bool)
    before, after = (Inputs(seen[x], seen[x][..., :0], masks[x]) for x in (np.s_[:-1], np.s_[1:]))
    batch = Batch(before, action[:-1, None], reward[:-1], {}, after, never, never, never)
    replay = buffer.Buffer(jax.tree.map(jnp.asarray, batch), rows, rows)

    settings = NacReplay(gamma=mdp.gamma, envs=1, critic_hidden=(32,), critic_step_size=0.02)
    task = task_of(settings, neural_policy(mdp.env(), logits.ravel()), None)
    start = nac_replay.init(task, np.float32(logits).ravel(), np.random.default_rng(0))

    @jax.jit
    def learned_q(state):
        def learn(state, inputs):
            key, share = inputs
            windows = replay.draw(
                task.actor, None, key, nac_replay.CRITIC_STEPS * 128, n, mdp.gamma
            )
            state, (moments,), _ = nac_replay.fit_critics(task, state, windows, key, share)
            return state, moments

        state = state._replace(returns=state.returns.updated(batch.rewards, never, mdp.gamma))
        inputs = jax.random.split(KEY, 300), jnp.linspace(1, 0, 300) ** 2
        state, moments = jax.lax.scan(learn, state, inputs)
        moments, bins = jax.tree.map(lambda x: x[-20:].mean(0), moments), state.returns.bins()
        every_action = jnp.repeat(jnp.eye(3)[:, None], 4, axis=1)
        return state.critic.values(jnp.eye(4), every_action, moments, bins).T

    q, exact = learned_q(start), mdp.q(policy)
    assert_allclose(q, fixed_point(mdp, logger, policy, n), atol=0.04)
    # The bound in docs/replay.md.
    gap = abs(((logger - policy) * exact).sum(axis=1)).max()
    bias = gap * (mdp.gamma - mdp.gamma**n) / (1 - mdp.gamma) / (1 - mdp.gamma**n)
    assert_allclose(q, exact, atol=bias + 0.04)
    assert abs(mdp.q(logger) - exact).min() > 0.4
