import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import natac
from benchmarks.fit.known_logs import Boat, Table, policy_table
from natac import tabular
from natac.logs.columns import Columns
from natac.logs.read import open_log
from natac.offline.counts import Counts
from natac.offline.products import Products
from natac.policies.tables.features import Custom, OneHot

from support import offer_value, offers, trajectory

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
LAKE = Table.of("FrozenLake-v1")
LAKE_MDP = LAKE.mdp(0.99)


def covers(interval, truth):
    return interval["low"] <= truth <= interval["high"]


@pytest.mark.parametrize("dense", [False, True])
def test_lstd_equals_the_exact_solution_of_the_counted_model(dense):
    mdp = tabular.garnet(4, 2, 0.9, branching=4)
    frame = trajectory(mdp, mdp.uniform_policy(), 20_000)
    state, action = frame["state"].to_numpy(), frame["action"].to_numpy()
    counts = np.zeros((4, 2, 4))
    np.add.at(counts, (state[:-1], action[:-1], state[1:]), 1)
    counted = tabular.MDP(counts / counts.sum(axis=2, keepdims=True), mdp.rewards, 0.9)
    policy = np.random.default_rng(0).dirichlet([1, 1], 4)

    features = OneHot(np.zeros((4, 0)), np.arange(4)[:, None])
    if dense:
        features = Custom(lambda states: np.eye(4)[states.categories[:, 0]], 4, 1.0)
    with open_log(frame, Columns(continuing=True), 0) as (log, *_):
        # Not the trajectory's seed, whose draws would pick out some states only.
        sample = log.sample(5000, np.random.default_rng(1))
        statistics = (Products if dense else Counts)(log, features, sample)
    anchors = statistics.anchors(log.folds)
    critic = statistics.lstd(statistics.moments(log.folds), 0.9, ridge=1e-3)
    averaging = anchors.averaging(policy[anchors.states.categories[:, 0]])
    assert_allclose(critic.values(averaging).q, counted.q(policy), rtol=1e-4)


def test_frozen_lake_from_random_play():
    log = LAKE.log(LAKE_MDP.uniform_policy(), 10_000, seed=11)
    run = natac.fit(log)
    truth = LAKE_MDP.value(policy_table(run.policy, LAKE_MDP))
    assert truth > 0.45
    assert run.result["verdict"] == "better"
    assert covers(run.result["policy"], truth)
    observed = (log["reward"] * 0.99 ** log["step"]).sum() / 10_000
    assert run.result["logged"]["value"] == pytest.approx(observed)

    skilled = LAKE.log(0.98 * LAKE_MDP.optimal_policy() + 0.005, 2000, seed=1, limit=2000)
    timid = natac.fit(log, iterations=1)
    assert natac.evaluate(timid, log=skilled)["verdict"] == "worse"


@pytest.mark.slow
def test_intervals_cover_the_truth_with_continuous_states():
    run = natac.fit(Boat().log(300, seed=0))
    truth = Boat().value(run.policy.probabilities, 0.99, episodes=10_000)
    results = [natac.evaluate(run, log=Boat().log(400, seed)) for seed in range(1, 4)]
    assert sum(covers(result["policy"], truth) for result in results) >= 2
    assert sum(covers(result["policy"], result["logged"]["value"]) for result in results) <= 1


def noise_log(seed):
    rng = np.random.default_rng(seed)
    columns = {"state": rng.integers(40, size=2000), "action": rng.integers(3, size=2000)}
    return pl.DataFrame(columns | {"reward": rng.normal(size=2000)})


def test_noise_is_not_called_better():
    runs = [natac.fit(noise_log(seed), one_step=True) for seed in range(5)]
    assert sum(run.result["verdict"] == "better" for run in runs) <= 1
    # A policy that is scored on the rows that it learned from does shine.
    means = noise_log(0).group_by("state", "action").mean().sort("reward")
    luckiest = dict(means.select("state", "action").iter_rows())
    rule = noise_log(0).with_columns(pick=pl.col("state").replace_strict(luckiest))
    assert natac.score(rule, proposed="pick", one_step=True)["verdict"] == "better"


@pytest.mark.parametrize("form", [lambda log: log.reverse(), lambda log: log.head(2000)])
def test_the_training_log_is_refused_in_any_form(form):
    run = natac.fit(offers(), one_step=True)
    form(offers()).write_csv("again.csv")
    with pytest.raises(natac.NatacError, match="fitted on these episodes"):
        natac.evaluate(run, log="again.csv")


def test_a_bandit_with_mixed_columns_gets_a_doubly_robust_verdict():
    run, fresh = natac.fit(offers(), one_step=True), offers(20_000, seed=1)
    plan, age = fresh["plan"].to_numpy(), fresh["age"].to_numpy()
    values = np.column_stack([offer_value(plan, age, action) for action in run.policy.actions])
    truth = (run.policy.probabilities(fresh) * values).sum(axis=1).mean()
    assert truth > 0.95 * values.max(axis=1).mean()
    assert (run.result["verdict"], run.result["estimator"]) == ("better", "doubly robust")
    assert covers(run.result["policy"], truth)
    assert natac.load(run.path).policy.act({"plan": "Pro", "age": 60}, greedy=True) == "call"
    assert {"where": "plan = Pro", "action": "call"}.items() <= next(
        change for change in run.result["changes"] if "Pro" in change["where"]
    ).items()


def test_one_row_that_returns_to_its_own_state_does_not_trap_the_policy():
    def visits(action, rewards):
        episodes = {"episode": [f"{action}{n}" for n in range(len(rewards))]}
        return pl.DataFrame(episodes | {"state": 0, "action": action, "reward": rewards})

    run = natac.fit(pl.concat([visits("new", [1.0] * 50), visits("old", [0.0, 1.0] * 25)]))
    looping = visits("new", [0.0]).with_columns(episode=pl.lit("old1"))
    found = natac.evaluate(run, log=pl.concat([looping, visits("old", [0.0, 1.0] * 200)]))
    # Taken at its word, that row makes "new" worth 0. It really led on to a reward of 0.5.
    assert found["policy"]["value"] > 0.4


def test_the_order_of_the_columns_makes_no_difference():
    log = Boat().log(30, 0)
    forward, backward = (
        natac.fit(x, iterations=1).result for x in (log, log.select(log.columns[::-1]))
    )
    assert forward["gain"] == pytest.approx(backward["gain"])


def test_the_doubly_robust_estimate_uses_the_propensities():
    """The logger saw something that the log lacks, so only its propensities undo the bias."""
    rng = np.random.default_rng(0)
    lucky = rng.random(6000) < 0.5
    chance = np.where(lucky, 0.9, 0.1)
    action = rng.random(6000) < chance
    log = pl.DataFrame({"action": action, "reward": lucky + rng.normal(0, 0.1, 6000)})
    assert natac.fit(log, one_step=True).result["verdict"] == "better"
    told = log.with_columns(propensity=np.where(action, chance, 1 - chance))
    assert natac.fit(told, one_step=True).result["verdict"] == "undecided"


def test_better_is_held_back_when_the_gain_rests_on_barely_tried_actions():
    def log(tries):
        state, turn = np.divmod(np.arange(60 * 100), 100)
        return pl.DataFrame(
            {"state": state, "action": turn < tries, "reward": 1.0 * (turn < tries)}
        )

    run = natac.fit(log(50), one_step=True)
    thin, ample = (natac.evaluate(run, log=log(tries)) for tries in (2, 10))
    assert thin["gain"]["low"] > 0
    assert (thin["verdict"], ample["verdict"]) == ("undecided", "better")
    assert thin["thin_share"] > 0.9 > 0.1 > ample["thin_share"]


@pytest.mark.parametrize(("flags", "value"), [("none", 4.0951), ("truncated", 10), ("closing", 10)])
def test_a_time_limit_is_not_the_end_of_the_world(flags, value):
    step = np.tile(np.arange(5 + (flags == "closing")), 100)
    action = np.random.default_rng(0).integers(2, size=len(step))
    log = pl.DataFrame({"episode": np.cumsum(step == 0), "action": action, "reward": 1.0})
    if flags == "truncated":
        log = log.with_columns(truncated=step == 4)
    log = log.with_columns(pl.when(pl.Series(step < 5)).then(pl.col("action", "reward")))
    result = natac.fit(log, gamma=0.9).result
    assert result["logged"]["value"] == pytest.approx(value, abs=1e-3)
    assert result["policy"]["low"] - 1e-3 < value < result["policy"]["high"] + 1e-3
    assert result["verdict"] == "undecided"


def test_one_long_trajectory_is_valued_from_its_own_states():
    mdp = tabular.garnet(6, 2, 0.8, branching=6)
    run = natac.fit(trajectory(mdp, mdp.uniform_policy(), 20_000), continuing=True, gamma=0.8)
    states = tabular.stationary_distribution(mdp, mdp.uniform_policy())
    assert covers(run.result["logged"], states @ mdp.v(mdp.uniform_policy()))
    assert covers(run.result["policy"], states @ mdp.v(run.policy.probabilities(np.arange(6))))
    assert run.result["policy"]["high"] - run.result["policy"]["low"] < 0.2


@pytest.mark.parametrize("algo", ["nac", "nac-td"])
def test_a_closed_action_is_never_picked(algo):
    log = offers().with_columns(allowed_call=(pl.col("age") < 60) | (pl.col("action") == "call"))
    policy = natac.fit(log, one_step=True, algo=algo).policy
    rows = pl.DataFrame({"plan": "Pro", "age": 65, "allowed_call": [True, False]})
    shares = policy.probabilities(rows)[:, policy.actions.index("call")]
    assert shares[0] > 0.9
    assert shares[1] == 0


def test_the_policy_starts_from_the_given_distribution():
    log = pl.DataFrame({"state": [1, 2] * 20, "action": ["a"] * 38 + ["b"] * 2, "reward": 0})
    given = log.with_columns(p_a=pl.col("state") / 4, p_b=1 - pl.col("state") / 4)
    assert_allclose(natac.fit(given, one_step=True).policy.probabilities([1, 2])[:, 0], [0.25, 0.5])


def test_own_features_are_used_and_asked_for_again():
    def features(columns):
        return np.c_[columns["plan"] == "Pro", columns["plan"] == "Basic", columns["age"] / 50]

    run = natac.fit(offers(), one_step=True, features=features)
    assert (run.result["features"]["size"], run.result["verdict"]) == (3, "better")
    loaded = natac.load(run.path, features=features).policy
    assert_allclose(loaded.probabilities(offers(5)), run.policy.probabilities(offers(5)))
    with pytest.raises(natac.NatacError, match="features="):
        natac.load(run.path)


@pytest.mark.parametrize("algo", ["nac", "nac-td"])
@pytest.mark.parametrize("rows", [2, 3, 7, 30])
def test_a_tiny_log_is_undecided(rows, algo):
    log = offers(rows).with_columns(action=np.arange(rows) % 2).drop("propensity")
    assert natac.fit(log, one_step=True, algo=algo).result["verdict"] == "undecided"
