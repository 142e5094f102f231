"""The natural gradient ω = F⁻¹∇J (NAC-DD paper, Eq. 4), and a step along it sized by KL."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from natac.neural.actor import Actor
from natac.policies.neural.network import Inputs


def fisher_product(actor: Actor, weights: Array, inputs: Inputs) -> Callable[[Array], Array]:
    """v ↦ F·v, where F = E[∇log π · ∇log πᵀ], with the expectation over actions exact.

    F = JᵀMJ for the network's Jacobian J and the distribution's own metric M, so a product is
    one forward-mode and one reverse-mode pass.
    """
    distribution, forward = jax.linearize(lambda w: actor(w, inputs), weights)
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


def natural_gradient(
    product: Callable[[Array], Array], gradient: Array, damping: Array | float, steps: int
) -> tuple[Array, Array]:
    """ω = (F + damping·I)⁻¹∇J, and the damped curvature ωᵀ(F + damping·I)ω."""
    direction = conjugate_gradient(lambda x: product(x) + damping * x, gradient, steps)
    # Conjugate gradient leaves a residual at right angles to ω, which saves a product here.
    return direction, direction @ gradient


def step_of_kl(direction: Array, curvature: Array, kl: Array | float) -> Array:
    """To second order its KL divergence is kl·ωᵀFω/curvature, which damping keeps below `kl`."""
    return jnp.where(curvature > 0, jnp.sqrt(2 * kl / curvature) * direction, 0)
