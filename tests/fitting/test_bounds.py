"""Budgets and guardrails, against linear programs."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import natac
from natac.offline.prices import Bound, prices
from natac.policies.sampling import softmax

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
LIFT, SPEND, MOOD = np.array([[3, 2, 1, -1], [6, 1, 1, 1], [-1, -2, 1, 0.0]])
SEGMENTS = {"segment": list("abcd")}


def calls(rows=8000, seed=0):
    """The call that earns most costs most, so that a budget goes to others first."""
    rng = np.random.default_rng(seed)
    segment, call = rng.integers(4, size=rows), rng.random(rows) < 0.3
    results = {"reward": LIFT, "spend": SPEND, "mood": MOOD, "weather": 0 * MOOD}
    return pl.DataFrame(
        {"segment": np.array(list("abcd"))[segment], "action": np.where(call, "call", "none")}
        | {name: rng.normal(call * lift[segment], 0.3) for name, lift in results.items()}
    )


def fit(**options):
    return natac.fit(calls(), one_step=True, state="segment", **options)


def best(usage, caps):
    return linprog(-LIFT, np.array(usage) / 4, caps, bounds=(0, 1)).x


def test_prices_on_usage_that_differs_by_row_solve_the_linear_program():
    rng = np.random.default_rng(0)
    values, usage = rng.normal(size=(60, 3)), rng.random((2, 60, 3))
    bounds = [Bound(np.eye(3)[0], 0.2), Bound(usage[0], 0.4), Bound(usage[1], 0.42)]
    tables = np.array([np.broadcast_to(x.usage, (60, 3)) for x in bounds])
    shares = softmax(1e4 * values - np.tensordot(prices(1e4 * values, bounds), tables, 1))
    rows, caps = np.kron(np.eye(60), np.ones(3)), [x.cap for x in bounds]
    solved = linprog(-values.ravel(), tables.reshape(3, -1) / 60, caps, rows, np.ones(60))
    assert_allclose(shares, solved.x.reshape(60, 3), atol=0.03)


@pytest.mark.parametrize(
    ("options", "usage", "caps"),
    [
        ({"at_most": "spend=1"}, [SPEND], [1]),
        ({"at_most": {"spend": 1}, "depth": 2}, [SPEND], [1]),
        ({"at_most": "spend=9"}, [SPEND], [9]),
        ({"at_least": "MOOD=logged"}, [-MOOD], [0.3 * 0.5]),
        ({"at_most": "spend=1", "at_least": "mood=-0.1"}, [SPEND, -MOOD], [1, 0.1]),
        ({"at_most": "spend=1", "limit": "call=40%"}, [SPEND, np.ones(4)], [1, 0.4]),
        ({"at_most": "cost=0.03", "cost": {"call": 0.1}}, [np.ones(4)], [0.3]),
    ],
)
def test_the_policy_is_the_best_within_its_bounds(options, usage, caps):
    run = fit(**options)
    called = run.policy.probabilities(SEGMENTS)[:, 0]
    assert_allclose(called, best(usage, caps), atol=0.07)
    assert (np.array(usage) @ called / 4 <= np.array(caps) + 0.02).all()
    assert all(bound["holds"] for bound in run.result["bounds"])
    assert (run.result["single_action"]["action"] == "call") == (caps == [9])


def test_a_bound_out_of_reach_is_refused_with_what_is_within_it():
    with pytest.raises(
        natac.NatacError, match=r"mood=0.5 can't be met: the highest .* about 0\.2[456]"
    ):
        fit(at_least="mood=0.5")
    with pytest.raises(natac.NatacError, match="under the other bounds"):
        fit(at_least=["mood=0.2", "spend=1.5"])


def test_no_gain_is_given_up_for_an_outcome_that_no_action_moves():
    for side in ("at_least", "at_most"):
        assert_allclose(
            fit(**{side: "weather=logged"}).policy.probabilities(SEGMENTS)[:, 0],
            [1, 1, 1, 0],
            atol=0.01,
        )


def test_a_later_log_that_breaks_the_bound_gets_no_better():
    run = fit(at_most="spend=1")
    assert natac.evaluate(run, log=calls(seed=1))["verdict"] == "better"
    found = natac.evaluate(run, log=calls(seed=1).with_columns(pl.col("spend") * 2))
    (bound,) = found["bounds"]
    assert (bound["holds"], bound["sure"], found["verdict"]) == (False, True, "undecided")
    assert bound["low"] < 2 < bound["high"] + 0.1
    with pytest.raises(natac.NatacError, match="might break a bound"):
        natac.act(run, pl.DataFrame(SEGMENTS), greedy=True)


def test_in_episodes_the_bound_holds_in_the_states_that_the_policy_leads_to():
    """A first call costs nothing, and opens a second step where calls pay and cost."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(4000):
        first, second = rng.random(2) < [0.2, 0.5]
        rows.append((episode, "start", first, rng.normal(0.2 * first, 0.1), 0.0))
        rows += [(episode, "open", second, rng.normal(second, 0.1), 2.0 * second)] * int(first)
    log = pl.DataFrame(rows, ["episode", "state", "action", "reward", "spend"], orient="row")
    policy = natac.fit(log, at_most="spend=0.8").policy
    opened, called = policy.probabilities({"state": ["start", "open"]})[:, 1]
    assert 0.7 < 2 * opened * called < 0.84 and opened > 0.9


def test_trees_price_a_cost_that_differs_by_row_and_the_saved_policy_keeps_it():
    import onnxruntime

    rng = np.random.default_rng(0)
    x, call = rng.random((1500, 2)), rng.random(1500) < 0.5
    results = {"reward": rng.normal(call * x[:, 0], 0.1), "spend": call * rng.normal(x[:, 1], 0.1)}
    log = pl.DataFrame(x).with_columns(action=call, propensity=0.5, **results)
    run = natac.load(natac.fit(log, one_step=True, at_most={"spend": 1 / 6}).path)
    fresh = rng.random((20_000, 2)).astype(np.float32)
    called = run.policy.probabilities(fresh)[:, 1]
    # The best is to call where x₀ > x₁, which spends 1/6 and earns 1/3.
    assert called @ fresh[:, 1] / 20_000 < 1 / 6 + 0.01 and called @ fresh[:, 0] / 20_000 > 0.31
    session = onnxruntime.InferenceSession(natac.export(run))
    assert (
        abs(session.run(["probabilities"], {"observation": fresh})[0][:, 1] - called).mean() < 1e-3
    )
