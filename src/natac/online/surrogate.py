"""The on-policy objective, its natural gradient, and a line search along that."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from natac.neural.actor import Actor
from natac.neural.distribution import Distribution
from natac.neural.natural_gradient import fisher_product, natural_gradient, step_of_kl
from natac.online.samples import Samples
from natac.online.settings import Natural

BACKTRACK = 0.8
MAX_BACKTRACKS = 10
STRETCHES, AMPLE_STATES = 16, 2000


class Surrogate:
    """E[π_new/π_old · A]. Its gradient at the old weights is the policy gradient (Eq. 3).

    `bonus` times the entropy of the discrete choices is added to it.
    """

    def __init__(
        self, actor: Actor, weights: Array, samples: Samples, bonus: Array | float = 0.0
    ) -> None:
        self.actor, self.weights, self.samples, self.bonus = actor, weights, samples, bonus

        def objective(weights: Array) -> tuple[Array, Distribution]:
            distribution = actor(weights, samples.inputs)
            gain = (distribution.log_density(samples.actions) * samples.advantages).mean()
            return gain + bonus * distribution.choice_entropy(), distribution

        self.gradient, self.old = jax.grad(objective, has_aux=True)(weights)

    def gain_and_kl(self, weights: Array) -> tuple[Array, Array]:
        samples = self.samples
        new = self.actor(weights, samples.inputs)
        log_ratio = new.log_density(samples.actions) - self.old.log_density(samples.actions)
        gain = (jnp.expm1(log_ratio) * samples.advantages).mean()
        widening = new.choice_entropy() - self.old.choice_entropy()
        return gain + self.bonus * widening, self.old.mean_kl(new)

    def metrics(self, kl: Array, accepted: Array | bool = True) -> dict[str, Array]:
        entropy = self.old.mean_entropy()
        return {"kl": kl, "entropy": entropy, "step_accepted": jnp.float32(accepted)}

    def natural_gradient(
        self, settings: Natural, factor: Array | float = 1.0
    ) -> tuple[Array, Array]:
        """`factor` multiplies the settings' damping."""
        inputs = self.actor.thinned(self.samples.inputs, settings.fisher_drop)
        product = fisher_product(self.actor, self.weights, inputs)
        damping = factor * settings.damping_for(self.actor.actions.continuous)
        return natural_gradient(product, self.gradient, damping, settings.cg_steps)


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
    observations = observations[:: max(len(observations) // AMPLE_STATES, 1)]
    enough = min(enough_states, len(observations) / STRETCHES)  # Small batches have few.
    return jnp.maximum(enough / independent_states(observations), 1) ** 2


def checked_step(
    surrogate: Surrogate, settings: Natural, kl: Array, limit: Array, factor: Array | float = 1.0
) -> tuple[Array, dict[str, Array]]:
    step = step_of_kl(*surrogate.natural_gradient(settings, factor), kl)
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
