"""The natural gradient ω = F⁻¹∇J (NAC-DD paper, Eq. 4), and a step along it sized by KL."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from natac.online.samples import Samples
from natac.online.settings import NacReplay, Natural
from natac.policies.distribution import Actor, Distribution
from natac.policies.networks import weight_count

BACKTRACK = 0.8
MAX_BACKTRACKS = 10
STRETCHES = 16


def fisher_product(
    actor: Actor, weights: Array, observations: Array, masks: Array
) -> Callable[[Array], Array]:
    """v ↦ F·v, where F = E[∇log π · ∇log πᵀ], with the expectation over actions exact.

    F = JᵀMJ for the network's Jacobian J and the distribution's own metric M, so a product is
    one forward-mode and one reverse-mode pass.
    """
    distribution, forward = jax.linearize(lambda w: actor(w, observations, masks), weights)
    backward = jax.linear_transpose(forward, weights)
    return lambda vector: backward(distribution.fisher(forward(vector)))[0]


def conjugate_gradient(product: Callable[[Array], Array], target: Array, steps: int) -> Array:
    """Solve product(x) = target. It stands still at a zero residual, where JAX's own gives NaN."""

    def ratio(top: Array, bottom: Array) -> Array:
        return jnp.where(bottom > 1e-30, top / bottom, 0)

    def step(_: int, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        solution, residual, direction = carry
        image = product(direction)
        length = ratio(residual @ residual, direction @ image)
        remainder = residual - length * image
        turn = ratio(remainder @ remainder, residual @ residual)
        return solution + length * direction, remainder, remainder + turn * direction

    return jax.lax.fori_loop(0, steps, step, (jnp.zeros_like(target), target, target))[0]


class Surrogate:
    """E[π_new/π_old · A]. Its gradient at the old weights is the policy gradient (Eq. 3).

    `bonus` times the entropy of the discrete choices is added to it. `decay` turns the gradient
    towards smaller network weights. The Fisher matrix then spares what the batch relies on, and
    lets the rest shrink: mostly the noise of earlier steps.
    """

    def __init__(
        self,
        actor: Actor,
        weights: Array,
        samples: Samples,
        bonus: Array | float = 0.0,
        decay: Array | float = 0.0,
    ) -> None:
        self.actor, self.weights, self.samples, self.bonus = actor, weights, samples, bonus

        def objective(weights: Array) -> tuple[Array, Distribution]:
            distribution = actor(weights, samples.observations, samples.masks)
            gain = (distribution.log_density(samples.actions) * samples.advantages).mean()
            return gain + bonus * distribution.choice_entropy(), distribution

        gradient, self.old = jax.grad(objective, has_aux=True)(weights)
        self.gradient = gradient - decay * weights.at[weight_count(actor.network) :].set(0)

    def gain_and_kl(self, weights: Array) -> tuple[Array, Array]:
        samples = self.samples
        new = self.actor(weights, samples.observations, samples.masks)
        log_ratio = new.log_density(samples.actions) - self.old.log_density(samples.actions)
        gain = (jnp.expm1(log_ratio) * samples.advantages).mean()
        widening = new.choice_entropy() - self.old.choice_entropy()
        return gain + self.bonus * widening, self.old.mean_kl(new)

    def metrics(self, kl: Array, accepted: Array | bool = True) -> dict[str, Array]:
        entropy = self.old.mean_entropy()
        return {"kl": kl, "entropy": entropy, "step_accepted": jnp.float32(accepted)}


def independent_states(observations: Array) -> Array:
    """How many independent rows would have as sure a mean, by the method of batch means."""
    count = min(STRETCHES, len(observations))
    rows = observations[: len(observations) // count * count]
    means = rows.reshape(count, -1, rows.shape[1]).mean(1)
    between = jnp.var(means, 0).sum()
    return jnp.where(between > 1e-9, count * jnp.var(rows, 0).sum() / between, jnp.inf)


def damping_factor(observations: Array, enough_states: int) -> Array | float:
    """A batch of few independent states, such as a hovering lander's, has a Fisher matrix that is
    blind to all the others. A lightly damped step would wreck the policy there."""
    if not enough_states:
        return 1.0
    enough = min(enough_states, len(observations) / STRETCHES)  # Small batches have few.
    return jnp.maximum(enough / independent_states(observations), 1) ** 2


def natural_gradient(
    surrogate: Surrogate, settings: Natural, factor: Array | float = 1.0
) -> tuple[Array, Array]:
    samples, every = surrogate.samples, settings.fisher_drop
    observations, masks = (
        surrogate.actor.thinned(x, every) for x in (samples.observations, samples.masks)
    )
    at = surrogate.actor, surrogate.weights, observations, masks
    return precondition(*at, surrogate.gradient, settings, factor)


def precondition(
    actor: Actor,
    weights: Array,
    observations: Array,
    masks: Array,
    gradient: Array,
    settings: Natural | NacReplay,
    factor: Array | float = 1.0,
) -> tuple[Array, Array]:
    """ω = (F + damping·I)⁻¹∇J, and the damped curvature ωᵀ(F + damping·I)ω.

    `factor` multiplies the settings' damping.
    """
    product = fisher_product(actor, weights, observations, masks)
    damping = factor * settings.damping_for(actor.actions.continuous)
    direction = conjugate_gradient(
        lambda vector: product(vector) + damping * vector, gradient, settings.cg_steps
    )
    # Conjugate gradient leaves a residual at right angles to ω, which saves a product here.
    return direction, direction @ gradient


def step_of_kl(direction: Array, curvature: Array, kl: Array | float) -> Array:
    """To second order its KL divergence is kl·ωᵀFω/curvature, which damping keeps below `kl`."""
    return jnp.where(curvature > 0, jnp.sqrt(2 * kl / curvature) * direction, 0)


def checked_step(
    surrogate: Surrogate, settings: Natural, kl: Array, limit: Array, factor: Array | float = 1.0
) -> tuple[Array, dict[str, Array]]:
    step = step_of_kl(*natural_gradient(surrogate, settings, factor), kl)
    return line_search(surrogate, step, limit)


class Trial(NamedTuple):
    backtracks: Array
    kl: Array
    accepted: Array


def line_search(
    surrogate: Surrogate, step: Array, kl_limit: Array | float
) -> tuple[Array, dict[str, Array]]:
    """Shorten the step until it gains within the limit. If none does, the weights stay."""

    def shortened(count: Array) -> Array:
        return surrogate.weights + BACKTRACK**count * step

    def try_next(trial: Trial) -> Trial:
        gain, kl = surrogate.gain_and_kl(shortened(trial.backtracks + 1))
        return Trial(trial.backtracks + 1, kl, step.any() & (gain > 0) & (kl <= kl_limit))

    last = jax.lax.while_loop(
        lambda trial: ~trial.accepted & (trial.backtracks < MAX_BACKTRACKS),
        try_next,
        Trial(jnp.array(-1.0), jnp.zeros((), step.dtype), jnp.array(False)),
    )
    weights = jnp.where(last.accepted, shortened(last.backtracks), surrogate.weights)
    return weights, surrogate.metrics(jnp.where(last.accepted, last.kl, 0), last.accepted)
