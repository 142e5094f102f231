import shutil

import gymnasium as gym
import numpy as np
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natac
from benchmarks.fit.known_logs import Boat

from support import ROOT, SMALL, Everything, offers

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
RNG = np.random.default_rng(0)


def exported(run, **inputs):
    return onnxruntime.InferenceSession(natac.export(run)).run(None, inputs)


def test_a_box_policy_with_its_normalising_and_bounds():
    run = natac.train("Pendulum-v1", steps=4000, kl=1, damping=0.01, **SMALL)
    inputs = np.float32(RNG.normal(size=(1000, 3)) * RNG.choice([1, 100], (1000, 1)))
    expected = run.policy.predict(inputs, deterministic=True)[0]
    assert (abs(expected) == 2).any()
    assert_allclose(exported(run, observation=inputs)[0], expected, rtol=1e-5, atol=2e-5)


def test_every_space_learns_and_exports_with_its_mask():
    run, env = natac.train(Everything, steps=8000, **SMALL), Everything()
    assert run.result["return_mean"] > 4.1  # The best is 4.5, and random play gets 1.9.
    seen = [(env.reset(seed=seed)[0], env.action_masks()) for seed in range(1000)]
    cue, masks = np.array([x["cue"] for x, _ in seen]), np.array([mask for _, mask in seen])
    rest = tuple(np.array([x["rest"][n] for x, _ in seen]) for n in range(3))
    dial, *choices, shares = exported(
        run,
        observation_cue=cue,
        observation_rest_0=rest[0],
        observation_rest_1=rest[1],
        observation_rest_2=rest[2].astype(np.int64),
        action_mask=masks,
    )
    expected = run.policy.act({"cue": cue, "rest": rest}, mask=masks)
    assert_allclose(dial, expected["dial"], rtol=1e-5, atol=1e-6)
    for found, wanted in zip(choices, expected["rest"], strict=True):
        assert_array_equal(found, wanted)
    assert_array_equal(choices[0] == 1, masks[:, 2])
    assert_allclose(
        shares, run.policy.probabilities({"cue": cue, "rest": rest}, mask=masks), atol=1e-5
    )


def assert_exports(run, rows):
    schema, inputs = run.policy.schema, {}
    if schema.quantities or not schema.categories:
        rows = rows.with_columns(pl.col(schema.quantities).cast(pl.Float32))
        inputs["observation"] = (
            np.float32([rows[x] for x in schema.quantities]).reshape(-1, len(rows)).T
        )
    labels = rows.with_columns(pl.col(pl.String).fill_null(""), pl.col(pl.Int64).fill_null(-1))
    inputs |= {name: labels[name].to_numpy() for name in schema.categories}
    if schema.masked:
        inputs["action_mask"] = np.c_[
            rows["allowed_call"].to_numpy(), np.ones((len(rows), 2), bool)
        ]
    actions, shares = exported(run, **inputs)
    assert_allclose(shares, run.policy.probabilities(rows), rtol=1e-5, atol=1e-12)
    assert_array_equal(actions, run.policy.predict(rows, deterministic=True)[0])


def with_gaps(log):
    return log.with_columns(
        age=pl.when(pl.col("age") < 65).then("age"),
        allowed_call=(pl.col("age") > 30).fill_null(True) | (pl.col("action") == "call"),
    )


def without_some_plans(log):
    return log.with_columns(pl.when(pl.col("age") > 30).then("plan"))


@pytest.mark.parametrize(
    "shape",
    [
        with_gaps,
        lambda log: with_gaps(log.with_columns(pl.col("age") // 20 * 22)),
        lambda log: without_some_plans(with_gaps(log)),
        lambda log: without_some_plans(with_gaps(log.with_columns(pl.col("age") // 20 * 22))),
        lambda log: log.drop("age"),
        lambda log: log.drop("plan").with_columns(pl.col("age").cast(int)),
        lambda log: log.drop("plan", "age"),
        lambda log: log.with_columns(pl.format("near {}", pl.col("age").cast(int))).head(400),
    ],
    ids=["radial", "few", "radial gaps", "few gaps", "category", "id", "no state", "categories"],
)
def test_a_fitted_policy_on_familiar_and_unfamiliar_rows(shape):
    plans, ages = ["Gold", "PRO", "Gold", None, "Pro"], [44.0, -500.0, 900.0, 50.0, None]
    strange = pl.DataFrame({"plan": plans, "age": ages, "action": "none"})
    rows = pl.concat([strange, offers(1000, seed=1)], how="diagonal")
    assert_exports(natac.fit(shape(offers()), one_step=True), shape(rows))


def test_a_format_1_policy_leaves_unfamiliar_rows_to_the_logger_there_too():
    shutil.copytree(ROOT / "tests/stored/format-1/fit-radial", "run")
    rows = pl.DataFrame({"plan": ["Gold", "Pro", "Pro"], "age": [30.0, None, 30.0]})
    assert_exports(natac.load("run"), rows)


def test_a_fitted_policy_on_quantities_alone():
    assert_exports(natac.fit(Boat().log(100, 0)), Boat().log(100, 1))


def test_from_simulator_to_log_and_back_with_masks():
    teacher = natac.train("Taxi-v4", steps=400, **SMALL)
    natac.collect("Taxi-v4", episodes=20, out="taxi.csv", policy=teacher, epsilon=0.5)
    log = pl.read_csv("taxi.csv").drop_nulls()
    world, columns = gym.make("Taxi-v4").unwrapped, [f"allowed_{n}" for n in range(6)]
    masks = np.array([world.action_mask(state) for state in log["state"]], bool)
    assert_array_equal(log[columns].to_numpy(), masks)
    greedy = teacher.policy.act(log["state"].to_numpy(), mask=masks) == log["action"].to_numpy()
    assert_allclose(log["propensity"], 0.5 * greedy + 0.5 / masks.sum(axis=1))

    run = natac.fit("taxi.csv")
    shares = exported(run, state=log["state"].to_numpy(), action_mask=masks[:, run.policy.actions])[
        1
    ]
    assert (shares[~masks[:, run.policy.actions]] == 0).all()
    assert natac.evaluate(run, env="Taxi-v4", episodes=3)["return_mean"] >= -200
