"""A CPU device with one thread, for networks too small to share among cores.

XLA hands each product to a pool with a thread for every core. For one that takes tens of
microseconds the hand-over costs more than it saves, and the pool crowds out the simulators.
"""

import os
from functools import cache
from typing import Any

import jax

POOL_SIZE = "PJRT_NPROC"
SMALL_PRODUCT = 2**24
"""Multiply-adds, or about a quarter of a millisecond."""


def device_for(product: float) -> Any:
    """For `jax.default_device`, given the size of a program's largest products."""
    if product > SMALL_PRODUCT or jax.default_backend() != "cpu":
        return jax.config.values["jax_default_device"]
    return _one_thread()


@cache
def _one_thread() -> Any:
    """A pool's size is fixed when its client is made. With a client of our own, the caller's JAX
    keeps all its threads."""
    theirs = os.environ.get(POOL_SIZE)
    os.environ[POOL_SIZE] = "1"
    try:
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client()
        return client.devices()[0]
    except ImportError:  # JAX does not promise this name, and only speed depends on it.
        return None
    finally:
        del os.environ[POOL_SIZE]
        os.environ.update({} if theirs is None else {POOL_SIZE: theirs})
