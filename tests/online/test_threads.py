"""Small networks learn on a device of their own, and the caller's JAX stays as it was."""

import os

import jax
import jax.numpy as jnp
import pytest

from natac.neural import threads

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="only CPUs have a pool")


def test_only_small_products_leave_the_usual_device():
    usual = jax.devices()[0]
    for product, is_usual in ((threads.SMALL_PRODUCT, False), (2 * threads.SMALL_PRODUCT, True)):
        with jax.default_device(threads.device_for(product)):
            (device,) = (jnp.ones((2, 3)) @ jnp.ones(3)).devices()
        assert (device.client is usual.client) == is_usual
    assert jnp.ones(1).devices() == {usual}


@pytest.mark.parametrize("theirs", [None, "", "3"])
def test_the_callers_own_pool_size_stays(monkeypatch, theirs):
    monkeypatch.delenv(threads.POOL_SIZE, raising=False)
    if theirs is not None:
        monkeypatch.setenv(threads.POOL_SIZE, theirs)
    threads._one_thread.__wrapped__()
    assert os.environ.get(threads.POOL_SIZE) == theirs
