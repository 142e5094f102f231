"""What every kind of policy must do. Each acts on Taxi, whose states are ids and have masks."""

import json
import subprocess
import sys

import equinox as eqx
import gymnasium as gym
import numpy as np
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natac
from natac.api.act import label_rows
from natac.logs.labels import Labels
from natac.logs.schema import Schema
from natac.policies.neural.policy import NeuralPolicy
from natac.policies.tables.constrained import Constrained
from natac.policies.tables.fitted import FittedPolicy
from natac.policies.tables.rule import function_rule

from support import ROOT, Everything, Spot, neural_policy

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
TAXI = gym.make("Taxi-v4").unwrapped
STATES = np.arange(1, 500, 4)
MASKS = np.array([TAXI.action_mask(state) for state in STATES], bool)


def taxi_log(seed, rows=3000):
    rng = np.random.default_rng(seed)
    state, action = rng.choice(STATES, rows), rng.integers(6, size=rows)
    reward = (action == state % 5) + rng.normal(size=rows)
    return pl.DataFrame({"state": state, "action": action, "reward": reward, "propensity": 1 / 6})


def trained(_):
    return neural_policy(TAXI, hidden=(8,), gain=10, masked=True)


def own(_):
    return neural_policy(TAXI, masked=True, own=sharp)


def sharp(shape, outputs, key):
    return eqx.nn.MLP(shape[0], outputs, 8, 1, final_activation=lambda x: 30 * x, key=key)


def fitted(folder):
    log = taxi_log(0).with_columns(allowed_0=True)
    return natac.fit(log, one_step=True, iterations=3, out=folder).policy


def limited(folder):
    log = taxi_log(0).with_columns(allowed_0=True)
    return natac.fit(log, one_step=True, iterations=3, limit="0=15%", out=folder).policy


def tree(folder):
    log = taxi_log(0).with_columns(allowed_0=True)
    return natac.fit(log, one_step=True, depth=2, limit="0=10%", out=folder).policy


def rule(_):
    table = np.random.default_rng(0).dirichlet(np.ones(6), 500)
    schema = Schema([], {"state": Labels(range(500))}, Labels(range(6)), masked=True)
    return function_rule(schema, lambda rows: table[rows["state"]], ["state"], as_pandas=False)


@pytest.fixture(scope="module", params=[trained, fitted, limited, tree, rule])
def policy(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("run"))


@pytest.fixture
def run(policy):
    return natac.Run("run", policy, {"seed": 0, "settings": {"gamma": 0.9}})


def test_a_row_s_distribution_is_its_own_and_keeps_to_its_mask(policy):
    observations, mask, _ = policy.read(STATES, MASKS)
    shares = policy.step(policy.initial_memory(len(mask)), observations, mask)[0].probabilities()
    assert_allclose(shares.sum(axis=1), 1)
    assert not shares[~MASKS].any()
    assert shares[MASKS].all() or isinstance(policy, Constrained)
    assert_array_equal(policy.probabilities(STATES, mask=MASKS), shares)
    assert_array_equal(policy.probabilities(STATES[7], mask=MASKS[7]), shares[7])


def test_it_samples_its_probabilities_and_is_greedy_when_asked(policy):
    shares = policy.probabilities(STATES, mask=MASKS)
    assert_array_equal(policy.act(STATES, mask=MASKS, greedy=True), shares.argmax(axis=1))
    predicted, memory = policy.predict(STATES, deterministic=True, action_masks=MASKS)
    assert (predicted.tolist(), memory) == (shares.argmax(axis=1).tolist(), None)

    def drawn(seed):
        many = {"observation": np.tile(STATES, 400), "mask": np.tile(MASKS, (400, 1))}
        return np.array(policy.act(**many, greedy=False, rng=np.random.default_rng(seed)))

    assert_array_equal(drawn(0), drawn(0))
    assert_allclose(np.eye(6)[drawn(1)].reshape(400, -1, 6).mean(axis=0), shares, atol=0.1)
    is_greedy = (policy.predict(STATES, action_masks=MASKS)[0] == predicted).all()
    assert is_greedy == (isinstance(policy, NeuralPolicy) or shares.max(axis=1).min() == 1)


def test_it_acts_alike_on_a_table(policy, run):
    table = pl.DataFrame({"state": STATES} | {f"allowed_{n}": x for n, x in enumerate(MASKS.T)})
    (labelled,) = label_rows(run, table, probabilities=True, greedy=True)
    assert_allclose(labelled.select("^p_.$"), policy.probabilities(STATES, mask=MASKS))
    assert_array_equal(labelled["action"], policy.act(STATES, mask=MASKS, greedy=True))


def test_it_acts_alike_in_a_simulator(policy, run):
    options = {"episodes": 3, "max_steps": 20, "greedy": False}
    natac.collect("Taxi-v4", out="log.csv", policy=run, **options)
    log = pl.read_csv("log.csv").drop_nulls()
    masks = log.select("^allowed_.$").to_numpy()
    assert_allclose(log.select("^p_.$"), policy.probabilities(log["state"].to_numpy(), mask=masks))
    # Taxi fines an action that is closed, and otherwise charges 1 a step.
    assert natac.evaluate(run, env="Taxi-v4", **options)["return_mean"] == -20


def test_it_is_judged_as_its_own_probabilities_are(policy, run):
    def as_function(rows):
        states = rows["state"].to_numpy()
        greedy = isinstance(policy, NeuralPolicy)
        return policy.act(states) if greedy else policy.probabilities(states)

    log = taxi_log(1)
    expected = natac.score(log, one_step=True, policy=as_function)["gain"]
    assert natac.score(log, one_step=True, policy=policy)["gain"] == pytest.approx(expected)
    assert natac.evaluate(run, log=log, one_step=True)["gain"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (trained, "observation"),
        (own, "observation"),
        (fitted, "state"),
        (limited, "state"),
        (tree, "state"),
    ],
)
def test_a_stored_kind_comes_back_from_its_arrays_and_exports(make, name):
    policy = make("run")
    shares = policy.probabilities(STATES, mask=MASKS)
    again = type(policy).from_arrays(
        policy.arrays(), json.loads(json.dumps(policy.details())), sharp if make is own else None
    )
    assert_array_equal(again.probabilities(STATES, mask=MASKS), shares)
    session = onnxruntime.InferenceSession(policy.to_onnx())
    assert_allclose(session.run(None, {name: STATES, "action_mask": MASKS})[-1], shares, atol=1e-6)


@pytest.mark.parametrize("sees", [False, True], ids=["flat", "pictures"])
@pytest.mark.parametrize("core", [{}, {"recurrent": True}], ids=["no core", "recurrent"])
@pytest.mark.parametrize("encoder", [{}, {"own": sharp}], ids=["ours", "own"])
def test_every_network_acts_row_by_row_and_comes_back_from_its_arrays(sees, core, encoder):
    env = Spot() if sees else Everything()
    policy = neural_policy(env, hidden=(8,), **core, **encoder)
    again = NeuralPolicy.from_arrays(
        policy.arrays(), json.loads(json.dumps(policy.details())), sharp
    )
    rows = np.array([policy.observations.encode(env.reset(seed=x)[0]) for x in range(6)])
    mask, memory = np.zeros((6, 0), bool), policy.initial_memory(6)
    for _ in range(3):
        together, following = policy.step(memory, rows, mask)
        alone = again.step(memory if memory is None else memory[4:5], rows[4:5], mask[:1])[0]
        assert_array_equal(alone.outputs, together.outputs[4:5])
        memory, rows = following, np.roll(rows, 1, axis=0)
    forgetful = policy.step(policy.initial_memory(6), rows, mask)[0].outputs
    assert np.array_equal(forgetful, policy.step(memory, rows, mask)[0].outputs) == (not core)


def test_score_refuses_the_log_that_a_policy_learned_from():
    for policy in (fitted("run"), natac.load("run").policy):
        assert isinstance(policy, FittedPolicy)
        with pytest.raises(natac.NatacError, match="fitted on these episodes"):
            natac.score(taxi_log(0), one_step=True, policy=policy)


def test_acting_loads_no_jax_and_a_trained_policy_no_polars():
    script = (
        "import sys, natac; folder = sys.argv[1]\n"
        "natac.load(folder + '/train-box').policy.act([0, 0, 0])\n"
        "assert 'polars' not in sys.modules\n"
        "natac.load(folder + '/fit-one-hot').policy.act(0); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, ROOT / "tests/stored/format-1"], check=True)
