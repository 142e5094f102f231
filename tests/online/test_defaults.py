"""Defaults that follow from the simulator."""

import pytest

from benchmarks.peers.tasks import Catch
from natac.training.request import settle


def settled(env, steps, algo="nac", env_kwargs=None, **given):
    record = {"algo": algo, "settings": given, "steps": steps, "seed": 0}
    return settle(env, record | {"env_kwargs": env_kwargs}, given)[1]


def batched(steps, **given):
    return settled("gymnasium:make_vec", steps, env_kwargs={"id": "CartPole-v1"}, **given)


@pytest.mark.parametrize(
    ("make", "wanted"),
    [
        (lambda: settled("CartPole-v1", 10**7), (16, 2000, 15)),
        (lambda: settled(Catch, 10**7), (16, 1000, 8)),
        (lambda: settled(Catch, 10**7, memory=True), (16, 1000, 8)),
        (lambda: settled("batches:PureDrift", 10**7), (64, 16_384, 10)),
        (lambda: batched(10**5), (64, 2000, 15)),
        (lambda: batched(10**7), (256, 16_384, 10)),
        (lambda: batched(10**7, batch_size=500), (64, 500, 15)),
        (lambda: batched(10**7, envs=2048, cg_steps=3), (2048, 32_768, 3)),
        (lambda: batched(10**7, algo="nac-replay"), (4, 100, 5)),
    ],
)
def test_they_suit_the_kind_of_simulator_and_yield_to_what_is_given(make, wanted):
    settings = make()
    assert (settings["envs"], settings["batch_size"], settings["cg_steps"]) == wanted


@pytest.mark.parametrize(
    ("make", "wanted"),
    [
        (lambda: settled("CartPole-v1", 10**6), (True, 0.997, 0, 64)),
        (lambda: settled("Pendulum-v1", 10**6), (True, 0.999, 0.5, 64)),
        (lambda: settled("Pendulum-v1", 10**6, gamma=0.9), (True, 0.9, 0.5, 64)),
        (lambda: settled("Pendulum-v1", 10**6, memory=True), (True, 0.999, 0.5, 64)),
        (lambda: settled("Hopper-v5", 10**6), (True, 0.997, 0, 64)),
        (lambda: settled("Walker2d-v5", 10**6), (True, 0.997, 0, 128)),
        (lambda: batched(10**6), (True, 0.997, 0, 64)),
    ],
)
def test_they_suit_the_number_of_actuators(make, wanted):
    x = make()
    assert (x["stagger"], x["gamma"], x["slow_noise"], x["hidden"][0]) == wanted


@pytest.mark.parametrize(
    ("env", "given", "wanted"),
    [
        ("Hopper-v5", {}, ("auto", 0)),
        ("Walker2d-v5", {}, (0.2, 0.001)),
        ("Ant-v5", {}, (1, 0.005)),
        ("Ant-v5", {"damping": 0.3}, (0.3, 0.005)),
    ],
)
def test_many_inputs_get_more_damping_and_decay(env, given, wanted):
    x = settled(env, 10**6, **given)
    assert (x["damping"], x["policy_decay"]) == wanted


@pytest.mark.parametrize("env", ["Pendulum-v1", "Walker2d-v5"])
def test_copies_in_a_vector_env_get_the_settings_of_plain_copies(env):
    assert settled("gymnasium:make_vec", 10**6, env_kwargs={"id": env}) == settled(env, 10**6)


def test_cheap_steps_change_the_batch_and_the_work_on_it_and_nothing_else():
    differ = dict(batched(10**6).items() ^ settled("CartPole-v1", 10**6).items())
    assert differ.keys() == {"envs", "batch_size", "critic_epochs", "critic_minibatch"}
