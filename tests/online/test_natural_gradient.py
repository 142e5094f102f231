import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from natac.neural.actor import Actor
from natac.neural.natural_gradient import conjugate_gradient, fisher_product, step_of_kl
from natac.online.samples import Samples
from natac.online.settings import Nac
from natac.online.surrogate import Surrogate, line_search
from natac.policies.mlp import weight_count
from natac.policies.neural.network import Inputs

from support import neural_policy, with_spaces

ROWS = 6
SPACES = with_spaces(spaces.Box(-9, 9, (2,)), spaces.Tuple([spaces.Box(-1, 1), spaces.Discrete(3)]))
ACTOR = Actor.of(neural_policy(SPACES, hidden=(3,)))
RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(0, 0.5, weight_count(ACTOR.network) + 1)
MASKS = np.array([[True, True, row % 2 == 0] for row in range(ROWS)])
SAMPLES = Samples(
    inputs=Inputs(RNG.normal(size=(ROWS, 2)), np.zeros((ROWS, 0)), MASKS),
    critic_inputs=None,
    actions=np.c_[RNG.normal(size=ROWS), RNG.integers(2, size=ROWS)],
    advantages=RNG.normal(size=ROWS),
    targets=np.zeros(ROWS),
)


@pytest.fixture(autouse=True)
def in_float64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


def distribution(weights):
    return ACTOR(jnp.asarray(weights), SAMPLES.inputs)


@jax.jit
def scores(actions):
    return jax.jacobian(lambda weights: distribution(weights).log_density(actions))(WEIGHTS)


def explicit_fisher():
    """E[g·gᵀ], summed over the choices and integrated over the Gaussian, both exactly."""
    mean, log_std, (log_p,) = jax.jit(distribution)(WEIGHTS)
    nodes, masses = np.polynomial.hermite_e.hermegauss(5)
    fisher = 0
    for node, mass in zip(nodes, masses / masses.sum(), strict=True):
        for choice in range(3):
            g = np.asarray(scores(np.c_[mean + node * np.exp(log_std), np.full(ROWS, choice)]))
            fisher += mass * (g.T * np.exp(log_p)[:, choice]) @ g / ROWS
    return fisher


def test_log_density_and_entropy_agree_with_scipy():
    own = distribution(WEIGHTS)
    normal = stats.norm(own.mean[:, 0], np.exp(own.log_std))
    shares = np.exp(own.log_probabilities[0])
    chosen = shares[range(ROWS), SAMPLES.actions[:, 1].astype(int)]
    assert_allclose(
        own.log_density(SAMPLES.actions), normal.logpdf(SAMPLES.actions[:, 0]) + np.log(chosen)
    )
    assert_allclose(own.mean_entropy(), (normal.entropy() + stats.entropy(shares, axis=1)).mean())
    assert (shares[~MASKS] == 0).all()


def test_fisher_product_equals_the_explicit_matrix():
    @jax.jit
    def matrix(masks):
        product = fisher_product(ACTOR, jnp.asarray(WEIGHTS), SAMPLES.inputs._replace(masks=masks))
        return jax.vmap(product)(jnp.eye(len(WEIGHTS)))

    assert_allclose(matrix(MASKS), explicit_fisher(), atol=1e-12)
    assert not np.allclose(matrix(np.ones_like(MASKS)), explicit_fisher(), atol=1e-3)


@pytest.mark.parametrize("damping", [1e-6, 0.2])
def test_natural_gradient_equals_the_explicit_solve_and_damping_shortens_its_step(damping):
    @jax.jit
    def solve():
        surrogate = Surrogate(ACTOR, jnp.asarray(WEIGHTS), SAMPLES)
        settings = Nac(cg_steps=60, fisher_drop=1, damping=damping)
        direction, curvature = surrogate.natural_gradient(settings)
        step = step_of_kl(direction, curvature, 1e-12)
        return direction, curvature, surrogate.gain_and_kl(WEIGHTS + step)[1]

    fisher, gradient = explicit_fisher(), SAMPLES.advantages @ scores(SAMPLES.actions) / ROWS
    damped = fisher + damping * np.eye(len(WEIGHTS))
    omega = np.linalg.solve(damped, gradient)
    direction, curvature, kl = solve()
    assert_allclose(direction, omega, rtol=1e-4, atol=1e-4)
    assert_allclose(curvature, omega @ damped @ omega, rtol=1e-4)
    assert_allclose(kl / 1e-12, (omega @ fisher @ omega) / (omega @ damped @ omega), rtol=0.03)


def test_conjugate_gradient_stands_still_at_a_zero_gradient():
    assert_array_equal(conjugate_gradient(lambda v: 2 * v, jnp.zeros(3), 5), np.zeros(3))


@pytest.mark.parametrize(
    ("scale", "accepted"), [(0.01, True), (-0.01, False), (0, False), (np.nan, False)]
)
def test_a_failed_line_search_leaves_the_weights_and_says_so(scale, accepted):
    weights, metrics = search(scale)
    assert metrics["step_accepted"] == accepted
    assert np.array_equal(weights, WEIGHTS) != accepted


@jax.jit
def search(scale):
    surrogate = Surrogate(ACTOR, jnp.asarray(WEIGHTS), SAMPLES)
    return line_search(surrogate, scale * surrogate.gradient, 0.01)


@pytest.mark.parametrize(("bonus", "is_at_rest"), [(0.5, True), (0.0, False)])
def test_with_an_entropy_bonus_the_best_policy_is_the_softmax_of_the_advantages(bonus, is_at_rest):
    policy = neural_policy(with_spaces(spaces.Discrete(1), spaces.Discrete(3)), [0] * 3)
    actor, counts = Actor.of(policy), [1, 2, 5]
    actions, logits = np.repeat(np.arange(3), counts), np.log(counts)
    samples = Samples(
        Inputs(np.ones((8, 1)), *np.ones((2, 8, 0))),
        None,
        actions[:, None],
        0.5 * logits[actions],
        0,
    )
    gradient = Surrogate(actor, jnp.asarray(logits), samples, bonus).gradient
    assert np.allclose(gradient, 0, atol=1e-9) == is_at_rest
