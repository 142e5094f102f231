"""Defaults that follow from the simulator."""

import pytest

from benchmarks.peers.tasks import Catch
from natac import load
from natac.online.settings import CRITIC_STEPS, NacReplay
from natac.online.sources.pace import Pace
from natac.training.request import settle

from support import ROOT


def settled(
    env, steps, algo="nac", env_kwargs=None, time=None, start=None, own=(), bounds=(), **given
):
    record = {"algo": algo, "steps": steps, "time": time, "seed": 0, "own": own, "bounds": bounds}
    chosen = settle(env, record | {"env_kwargs": env_kwargs}, given, start)[1]
    return chosen["settings"] | {"algo": chosen["algo"]}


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


@pytest.mark.parametrize("algo", ["auto", "nac", "nac-replay"])
def test_no_default_tells_one_robot_from_another(algo):
    first, *others = (settled(x, 10**6, algo) for x in ("Pendulum-v1", "Hopper-v5", "Ant-v5"))
    assert others == [first, first]


def trained_by(algo):
    return load(ROOT / "tests/stored/format-2" / {"nac": "train-best"}.get(algo, "train-replay"))


@pytest.mark.parametrize(
    ("make", "wanted"),
    [
        (lambda: settled("Pendulum-v1", 10**6, "auto"), "nac-replay"),
        (lambda: settled("CartPole-v1", 10**5, "auto"), "nac"),
        (lambda: settled("CartPole-v1", 10**4, "auto"), "nac-replay"),
        (lambda: settled("FrozenLake-v1", 10**6, "auto"), "nac-replay"),
        (lambda: settled(Catch, 10**4, "auto"), "nac"),
        (lambda: batched(10**4, algo="auto"), "nac"),
        (lambda: settled("Pendulum-v1", 10**6, "auto", gae_lambda=0.9), "nac"),
        (lambda: settled("Pendulum-v1", 10**6, "auto", gamma=0.9), "nac"),
        (lambda: settled("Pendulum-v1", 10**6, "auto", eval_every=5), "nac-replay"),
        (lambda: settled("Pendulum-v1", 10**6, "auto", own=["critic"]), "nac"),
        (lambda: settled("CartPole-v1", 10**6, "auto", n_step=1, gamma=0.9), "nac-replay"),
        (lambda: settled("CartPole-v1", None, "auto", time=600), "nac"),
        (lambda: settled("CartPole-v1", None, "auto", time=1e-4), "nac-replay"),
        (lambda: settled("Pendulum-v1", 10**6, "auto", start=trained_by("nac")), "nac"),
        (
            lambda: settled("CartPole-v1", 10**6, "auto", start=trained_by("replay"), gamma=0.9),
            "nac-replay",
        ),
    ],
)
def test_auto_goes_by_the_spaces_the_simulator_the_budget_and_what_is_given(make, wanted):
    assert make()["algo"] == wanted


@pytest.mark.parametrize(
    ("steps", "options", "wanted"),
    [
        (20_000, {}, (0.8, 4)),
        (320_000, {}, (0.2, 12)),
        (10**8, {}, (0.04, 16)),
        (320_000, {"time": 10**6}, (0.2, 12)),
        (None, {"time": 10**6}, ("auto", 16)),
        (320_000, {"updates_per_step": 2}, (2, 12)),
        (320_000, {"algo": "nac-replay"}, (1, 4)),
    ],
)
def test_auto_learns_less_from_each_step_of_a_longer_run(steps, options, wanted):
    settings = settled("Pendulum-v1", steps, **{"algo": "auto"} | options)
    assert (settings["updates_per_step"], settings["envs"]) == wanted


@pytest.mark.parametrize(
    ("make", "wanted"),
    [
        (dict, 0.97),
        (lambda: {"gamma": 0.999}, 1),
        (lambda: {"gamma": 0.999, "dip_gamma": 0.9}, 0.9),
        (lambda: {"start": trained_by("replay")}, 1),
        (lambda: {"bounds": [["cost", "at_most", 25]]}, 1),
    ],
)
def test_no_given_gamma_fine_tuning_or_bounded_run_dips_unasked(make, wanted):
    assert settled("Pendulum-v1", 10**6, "nac-replay", **make())["dip_gamma"] == wanted


@pytest.mark.parametrize(("step_seconds", "per_step"), [(3e-4, 0.3), (1, 2), (1e-6, 0.03)])
def test_by_the_clock_the_learner_keeps_pace_with_the_simulator(step_seconds, per_step):
    timed, fixed = (Pace(NacReplay(updates_per_step=x, batch_size=400)) for x in ("auto", 0.75))
    for pace in 200 * [timed, fixed]:
        pace.adjust(400 * step_seconds, pace.rounds * CRITIC_STEPS * 1.5e-3)
    assert timed.rounds * CRITIC_STEPS / 400 == pytest.approx(per_step, rel=0.1, abs=0.01)
    assert fixed.rounds * CRITIC_STEPS == 300


@pytest.mark.parametrize("env", ["Pendulum-v1", "Walker2d-v5"])
def test_copies_in_a_vector_env_get_the_settings_of_plain_copies(env):
    assert settled("gymnasium:make_vec", 10**6, env_kwargs={"id": env}) == settled(env, 10**6)


def test_cheap_steps_change_the_batch_and_the_work_on_it_and_nothing_else():
    differ = dict(batched(10**6).items() ^ settled("CartPole-v1", 10**6).items())
    assert differ.keys() == {"envs", "batch_size", "critic_epochs", "critic_minibatch"}
