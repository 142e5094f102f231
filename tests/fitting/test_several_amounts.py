"""Two amounts at once, on logs whose rewards are known in closed form."""

import json

import gymnasium as gym
import numpy as np
import onnxruntime
import polars as pl
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import natac
from benchmarks.verdict.amount_worlds import World
from natac.judge.amounts.joint import local_linear
from natac.reports import text

from support import read_log, saved

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
FLAGS = {"action": "heat,flow", "amount": True, "one_step": True}
UNITS = np.array([1, 100])


def usual(load, wear):
    return np.c_[load, 0.5 * wear]


def worth(load, wear, amounts, effect=1.0):
    """The load raises both the usual heat and the reward, so the log is confounded."""
    misses = amounts / UNITS - usual(load, wear) - [-0.6, 0.5]
    return 3 * load - effect * (misses**2).sum(axis=1)


def log_of(seed, effect=1.0, rows=2000):
    rng = np.random.default_rng(seed)
    load, wear = rng.uniform(-1, 1, (2, rows))
    amounts = (usual(load, wear) + rng.normal(0, 0.5, (rows, 2))) * UNITS
    reward = worth(load, wear, amounts, effect) + rng.normal(0, 0.5, rows)
    heat, flow = amounts.T
    return pl.DataFrame({"load": load, "wear": wear, "heat": heat, "flow": flow, "reward": reward})


FRESH = log_of(9, rows=20_000)


def true_gain(amounts):
    load, wear, logged = FRESH["load"].to_numpy(), FRESH["wear"].to_numpy(), FRESH["heat", "flow"]
    return (worth(load, wear, amounts) - worth(load, wear, logged.to_numpy())).mean()


class Plant(gym.Env):
    observation_space = spaces.Dict(load=spaces.Box(-1, 1, (1,)), wear=spaces.Box(-1, 1, (1,)))
    action_space = spaces.Box(np.float32([-3, -300]), np.float32([3, 300]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {x: np.float32(self.np_random.uniform(-1, 1, 1)) for x in ("load", "wear")}
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = worth(*self.seen.values(), action[None]) - 3 * self.seen["load"]
        return self.seen, reward.item(), True, False, {}


def test_a_policy_is_fitted_judged_and_used():
    run = natac.load(natac.fit(log_of(0), **FLAGS, out="run").path)
    amounts, gain = run.policy.act(FRESH), run.result["gain"]
    assert true_gain(amounts) > 0.9  # Of a possible 1.11. Cloning gains 0.5.
    assert run.result["verdict"] == "better" and gain["low"] < true_gain(amounts) < gain["high"]
    assert "heat" in text.verdict(run.result) and "flow" in natac.report(run).read_text()

    table = FRESH.head(50)
    assert_allclose(natac.act(run, table)["heat", "flow"], amounts[:50])
    assert_allclose(run.policy.act(table.row(3, named=True)), amounts[3])
    assert not np.allclose(natac.act(run, table, greedy=False)["heat", "flow"], amounts[:50])
    model = onnxruntime.InferenceSession(natac.export(run))
    (exported,) = model.run(None, {"observation": table["load", "wear"].to_numpy().astype("f")})
    assert_allclose(exported, amounts[:50], atol=1e-3)
    assert json.loads(model.get_modelmeta().custom_metadata_map["actions"]) == ["heat", "flow"]
    far, logged = run.policy.act(np.array([[50.0, -50.0]])), log_of(0)["heat", "flow"].to_numpy()
    assert ((logged.min(axis=0) <= far) & (far <= logged.max(axis=0))).all()

    assert natac.evaluate(run, env=Plant)["return_mean"] > -0.25
    later = natac.evaluate(run, log=log_of(1).select("flow", "heat", "wear", "load", "reward"))
    assert later["gain"]["low"] < true_gain(amounts) < later["gain"]["high"]
    with pytest.raises(natac.NatacError, match="fitted on these"):
        natac.evaluate(run, log=log_of(0))
    with pytest.raises(natac.NatacError, match="--sample"):
        natac.act(run, table, explore=0.1)


def test_a_rule_that_only_follows_the_confounder_is_not_better():
    log = log_of(2, effect=0).with_columns(a=pl.col("load") + 0.5, b=50 * pl.col("wear"))
    assert pl.DataFrame(log).select(pl.corr("heat", "reward")).item() > 0.6
    result = natac.score(log, proposed="a,b", **FLAGS)
    assert result["gain"]["low"] < 0 < result["gain"]["high"] < 0.2
    assert not result["held_back"]


@pytest.mark.slow
@pytest.mark.parametrize("is_allowed_for", [True, False])
def test_what_both_regressions_miss_does_not_pass_for_a_gain(is_allowed_for, monkeypatch):
    if not is_allowed_for:
        monkeypatch.setattr("natac.judge.models.STILL_MISSED", 0)
    world = World(76)
    run = natac.fit(world.log(), **world.options)
    assert (run.result["gain"]["low"] < world.gain(run.policy.act)) == is_allowed_for


def test_amounts_that_the_log_lacks_get_no_verdict():
    result = natac.score(log_of(3), always="4,400", **FLAGS)
    assert result["verdict"] == "undecided" and "barely has" in result["held_back"]


def test_long_episodes_get_no_estimate_and_say_what_would_do():
    log = log_of(4, rows=3000).with_columns(episode=np.arange(3000) // 50)
    options = FLAGS | {"one_step": False, "gamma": 1}
    result = natac.score(
        log, policy=lambda rows: usual(rows["load"], rows["wear"]) * UNITS, **options
    )
    assert result["verdict"] == "undecided" and "simulator" in result["held_back"]
    assert result["logged"]["value"] == pytest.approx(log["reward"].sum() / 60)
    assert result["gain"]["low"] < -100 and "new policy  " not in text.verdict(result)


@pytest.mark.parametrize("draw", ["normal", "exponential"])
def test_the_weights_move_the_logged_noise_to_the_policys_amounts(draw):
    noise = getattr(np.random.default_rng(0), draw)(size=(1500, 2))
    wanted = np.tile([1.2, 0.4], (1500, 1))
    ratio, is_thin = local_linear(noise, wanted, noise, bandwidth=0.8)
    assert ratio.mean() == pytest.approx(1, abs=1e-3) and not is_thin.any()
    assert_allclose(ratio @ noise / 1500, wanted[0], atol=0.02)
    assert local_linear(noise, wanted - 7, noise, bandwidth=0.8)[1].all()


def test_amounts_are_read_as_they_are_saved():
    clean = "episode,x,action_0,action_1,reward\n1,0.5,1.5,20,1\n1,0.25,2.5,30,0\n1,2.5,,,\n"
    local = "Valves\n\n" + clean.replace(",", ";").replace(".", ",").replace("action_", "Action ")
    for source in (clean, local):
        opened, rows, _ = read_log(saved(source), amount=True)
        assert_allclose(rows.amount, [[1.5, 20], [2.5, 30], [np.nan, np.nan]])
        assert list(opened.schema.amounts.values()) == [[1.5, 2.5], [20, 30]]
    with pytest.raises(natac.NatacError, match=r"line 3, column 'action_1'.*unsaid"):
        read_log(saved(clean.replace("30", "")), amount=True)


def test_a_copy_of_any_amount_is_not_taken_for_state():
    with pytest.raises(natac.NatacError, match="metered"):
        read_log(log_of(5).with_columns(metered=2 * pl.col("flow")), **FLAGS)


@pytest.mark.parametrize("option", [{"depth": 2}, {"algo": "nac-td"}, {"randomised": True}])
def test_what_needs_levels_is_refused(option):
    with pytest.raises(natac.NatacError, match="leave it out"):
        natac.fit(log_of(6, rows=100), **FLAGS, **option)
