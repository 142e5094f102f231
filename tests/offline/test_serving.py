"""What is served is what was judged, by every way of acting."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose

import natac

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


@pytest.mark.parametrize("depth", [None, 1])
def test_tied_rows_keep_their_limit_however_they_are_served(depth):
    rng = np.random.default_rng(0)
    plan, action = rng.choice(["a", "b"], 2000), rng.choice(["call", "none"], 2000)
    reward = rng.normal((action == "call") * np.where(plan == "a", 1, 0.2), 0.3)
    log = pl.DataFrame({"plan": plan, "action": action, "reward": reward})
    path = natac.fit(log, one_step=True, limit="call=25%", depth=depth).path
    assert {natac.load(path).policy.act({"plan": "a"}) for _ in range(40)} == {"call", "none"}
    policy = natac.load(path).policy
    with pytest.raises(natac.NatacError, match="would break the limit on 'call'"):
        policy.act(log, greedy=True)
    session = onnxruntime.InferenceSession(policy.to_onnx())
    served = session.run(None, {"plan": np.tile(plan.astype(object), 10)})[0]
    assert np.mean(served == "call") == pytest.approx(0.25, abs=0.02)


def play(choose, episodes, rng, noisy):
    """A mail warms a customer up, and a call then pays, and keeps them warm."""
    warm, rows = np.zeros(episodes, bool), []
    for step in range(10):
        state = pl.DataFrame({"warmth": rng.normal(warm, 0.1) if noisy else 1 * warm})
        action = np.array(choose(state))
        reward = rng.normal((action == "call") * (2 * warm - 0.1), 0.1)
        rows.append(
            state.with_columns(episode=np.arange(episodes), step=step, action=action, reward=reward)
        )
        warm = np.where(warm, action == "call", action == "mail")
    return pl.concat(rows)


@pytest.mark.parametrize("noisy", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_in_episodes_a_limit_holds_in_the_policy_s_own_states(noisy):
    rng = np.random.default_rng(0)

    def logger(state):
        return rng.choice(["none", "mail", "call"], len(state), p=[0.5, 0.2, 0.3])

    run = natac.fit(play(logger, 300, rng, noisy), limit="call=20%")
    share = (play(run.policy.act, 2000, rng, noisy)["action"] == "call").mean()
    assert 0.14 < share < 0.23
    assert run.result["limits"][0]["own_share"] == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize("levels", [False, True])
def test_a_number_past_the_log_s_range_counts_as_its_end(levels):
    rng = np.random.default_rng(0)
    bill = rng.choice([10.5, 50.5, 99.5], 1000) if levels else rng.uniform(10, 100, 1000)
    action = rng.integers(2, size=1000)
    log = pl.DataFrame(
        {"bill": bill, "action": action, "reward": rng.normal(action * (bill - 75) / 10, 0.5)}
    )
    policy, bills = natac.fit(log, one_step=True).policy, np.float32([[-200], [90], [300]])
    assert (policy.model.features.kind == "one-hot") == levels
    with pytest.warns(natac.NatacWarning, match="treated as the nearest"):
        assert_allclose(policy.probabilities(bills)[:, 1], [0, 1, 1], atol=0.02)
    served = onnxruntime.InferenceSession(policy.to_onnx()).run(None, {"observation": bills})
    assert_allclose(served[1], policy.probabilities(bills), atol=1e-5)


def test_a_setting_that_this_log_s_critic_lacks_is_refused():
    log = pl.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), ["x", "reward"])
    with pytest.raises(natac.NatacError, match="no --ridge"):
        natac.fit(log.with_columns(action=np.arange(300) % 2), one_step=True, ridge=10)
