import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import natac
from natac.api.act import label_rows
from natac.fitting.constraints import Constraints, limits_on, read_limits
from natac.logs.labels import Labels
from natac.logs.schema import Schema
from natac.offline.prices import Bound, prices
from natac.policies.sampling import softmax

from support import ROOT, offer_value, offers

FRESH = offers(20_000, seed=1)
VALUES = np.column_stack(
    [
        offer_value(FRESH["plan"].to_numpy(), FRESH["age"].to_numpy(), action)
        for action in ("call", "discount", "none")
    ]
)


def segments(rows=3000):
    """A call adds 0, 1 or 2 by segment, and the staff called mostly where it adds least."""
    rng = np.random.default_rng(0)
    segment = rng.integers(3, size=rows)
    call = rng.random(rows) < np.array([0.9, 0.7, 0.1])[segment]
    log = {"segment": np.array(list("abc"))[segment], "action": np.where(call, "call", "none")}
    return pl.DataFrame(log | {"reward": rng.normal(call * (segment - 0.3) - segment, 0.5)})


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    natac.fit(offers(), one_step=True, limit="DISCOUNT = 20 %", out=folder)
    return natac.load(folder)


def test_rival_prices_solve_the_linear_program():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(100, 4)) + np.array([300, 300, 0, -1])
    values[:20, 1] = -np.inf
    limits = {0: 0.205, 1: 0.1, 3: 0.9}
    bounds = [Bound(np.eye(4)[code], share) for code, share in limits.items()]
    shares = softmax(1e5 * values - prices(1e5 * values, bounds) @ np.eye(4)[list(limits)])
    best = linprog(
        -values.clip(-1e4).ravel(),
        np.tile(np.eye(4)[list(limits)], 100),
        100 * np.array(list(limits.values())),
        np.kron(np.eye(100), np.ones(4)),
        np.ones(100),
    )
    assert_allclose(shares, best.x.reshape(100, 4), atol=0.03)


def test_the_scarce_action_goes_to_the_best_rows_and_the_verdict_is_about_that(limited):
    shares = limited.policy.probabilities(FRESH)
    lift = VALUES[:, 1] - VALUES[:, [0, 2]].max(axis=1)
    assert shares[:, 1].mean() == pytest.approx(0.2, abs=0.015)
    assert shares[:, 1] @ lift > 0.95 * np.sort(lift)[-4000:].sum()
    found = limited.result
    assert found["policy"]["low"] < np.vecdot(shares, VALUES).mean() < found["policy"]["high"]
    assert found["limits"] == [{"action": "discount", "limit": 0.2, "share": pytest.approx(0.2)}]


def test_the_curve_follows_the_true_gain_of_the_best_rows(limited):
    curve = limited.result["gain_curve"]
    lift = np.sort(VALUES[:, 1] - VALUES[:, [0, 2]].max(axis=1))[::-1]
    assert (curve["treatments"], len(curve["points"])) == (["discount"], 20)
    for point in curve["points"]:
        truth = lift[: round(point["share"] * len(lift))].sum() / len(lift)
        assert point["value"] == pytest.approx(truth, abs=point["high"] - point["low"])
        assert point["high"] - point["low"] < 0.12


def test_gains_are_over_the_logged_policy_and_rank_the_rows(limited):
    truth = VALUES - VALUES.mean(axis=1, keepdims=True)
    assert abs(limited.policy.gains(FRESH) - truth).mean() < 0.06
    (rows,) = label_rows(limited, FRESH.select("plan", "age").head(500), gains=True)
    codes = [limited.policy.actions.index(action) for action in rows["action"]]
    assert_allclose(rows["gain"], limited.policy.gains(FRESH.head(500))[range(500), codes])
    assert np.isnan(limited.policy.gains({"plan": "Pro", "age": 30}, mask=[0, 1, 1])[0])
    with pytest.raises(natac.NatacError, match="without its critic"):
        natac.load(ROOT / "tests/stored/format-1/fit-one-hot").policy.gains(0)


def test_a_later_log_gets_the_limit_s_share_and_a_rival_within_it(limited):
    found = natac.evaluate(limited, log=offers(seed=2).filter(pl.col("age") < 45))
    assert found["limits"][0]["share"] == pytest.approx(0.4, abs=0.04)
    assert found["single_action"]["action"] != "discount"  # It is the best for these, by 0.5.


def test_act_tells_when_its_rows_break_the_limit(limited):
    young = FRESH.select("plan", "age").filter(pl.col("age") < 30)
    with pytest.warns(natac.NatacWarning, match="above its limit of 20%"):
        list(label_rows(limited, young))


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
@pytest.mark.parametrize("depth", [None, 2])
@pytest.mark.parametrize(
    ("limit", "expected"),
    [(0, [0, 0, 0]), (0.2, [0, 0, 0.6]), (0.5, [0, 0.5, 1]), (0.9, [0, 1, 1])],
)
def test_tied_rows_share_the_limit_whatever_the_logger_did(depth, limit, expected):
    run = natac.fit(segments(), one_step=True, limit={"call": limit}, depth=depth)
    calls = run.policy.probabilities({"segment": ["a", "b", "c"]})[:, 0]
    assert_allclose(calls, expected, atol=0.05)
    assert run.result["single_action"]["action"] == "none"  # Always calling would do better.
    if not depth:
        assert run.policy.probabilities({"segment": "new"})[0] <= limit + 1e-3


def test_the_learner_that_starts_from_uniform_has_limits_and_gains_too():
    log = segments(20_000).with_columns(reward=-pl.col("reward"))
    log = log.with_columns(pl.col("reward") - pl.col("reward").mean().over("segment"))
    policy = natac.fit(log, one_step=True, algo="nac-td", limit="none=20%").policy
    states = {"segment": ["a", "b", "c"]}
    assert_allclose(policy.probabilities(states)[:, 1], [0, 0, 0.6], atol=0.05)
    assert np.diff(policy.gains(states))[2] == pytest.approx(1.7, rel=0.5)


def test_a_fold_s_policy_is_cut_down_on_the_other_folds_alone(monkeypatch):
    seen, apply = [], Constraints.apply

    def spy(self, learned):
        seen.append(set(learned.rows.fold.tolist()))
        return apply(self, learned)

    monkeypatch.setattr(Constraints, "apply", spy)
    natac.fit(segments(), one_step=True, limit="call=20%", depth=1)
    assert seen == [{0, 1, 2}, {1, 2}, {0, 2}, {0, 1}] * 2


@pytest.mark.parametrize("depth", [None, 1])
def test_rows_with_nothing_else_open_use_up_the_limit_first(depth):
    log = segments().with_columns(
        allowed_none=(pl.col("action") == "none") | (pl.col("segment") != "a")
    )
    run = natac.fit(log, one_step=True, limit="call=40%", depth=depth)
    assert run.policy.probabilities(log)[:, 0].mean() == pytest.approx(0.4, abs=0.005)
    with pytest.raises(natac.NatacError, match=r"'call' must take (29|30|31)\.\d%"):
        natac.fit(log, one_step=True, limit="call=20%", depth=depth)


def test_with_every_action_limited_no_single_action_is_offered():
    run = natac.fit(segments(), one_step=True, limit=["call=40%", "none=70%"])
    assert run.result["single_action"] is None
    assert "always" not in natac.report(run).read_text("utf-8")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("Call=20%", {0: 0.2}),
        (["call=0,2", " 1.0 = 7.5 % "], {0: 0.2, 1: 0.075}),
        ({1: 0.2, "A=B": "10%"}, {1: 0.2, 2: 0.1}),
        ("a=b=.1", {2: 0.1}),
        ("call", "an action and its share"),
        (0.2, "an action and its share"),
        ("call=20", "such as 20% or 0.2, not '20'"),
        ("call=-5%", "from 0% to 100%"),
        ("call=nan", "from 0% to 100%"),
        ("visit=20%", "'visit', which the log never took: choose from call, 1, a=b"),
        ("call=20%,1=5%", "a --limit of its own"),
        (["call=20%", "CALL=30%"], "two shares"),
        ({"call": 0.2, 1: 0.2, "a=b": 0.5}, "add up to 90%"),
    ],
)
def test_limits_as_people_type_them(given, expected):
    actions = Schema([], {}, Labels(["call", 1, "a=b"]), masked=False)
    if isinstance(expected, dict):
        assert limits_on(actions, read_limits(given)) == expected
    else:
        with pytest.raises(natac.NatacError, match=expected):
            limits_on(actions, read_limits(given))


def test_in_episodes_the_limit_on_the_logged_states_is_lowered_to_fit_the_policy_s_own():
    """Climbing leads to the one state where a call pays, which the logger seldom reached."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(1500):
        first = rng.choice(["call", "climb", "stay"], p=[0.1, 0.2, 0.7])
        state, second = "top" if first == "climb" else "foot", rng.choice(["call", "climb", "stay"])
        pay = 1.0 * (second == "call") * (1 if state == "top" else -1)
        rows += [(episode, "start", first, 0.0), (episode, state, second, pay)]
    log = pl.DataFrame(rows, ["episode", "state", "action", "reward"], orient="row")
    (limit,) = natac.fit(log, limit="call=20%").result["limits"]
    assert (limit["share"], limit["own_share"]) == pytest.approx((0.04, 0.2), abs=0.015)
