"""Each check on the judge, and each term that widens its interval, alone."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import natac
from natac.judge import bench, counted
from natac.judge.intervals import Estimate
from natac.judge.widening import Terms, bias
from natac.logs.structure import carry_over

from support import offers

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


def widened_by(result):
    """The terms that matter, besides the sampling noise."""
    terms = result["widening"]
    total = np.linalg.norm(list(terms.values()))
    return {name for name, term in terms.items() if abs(term) > 0.25 * total} - {"sampling"}


def calls(log, **options):
    return natac.score(log, always="call", one_step=True, **options)


def test_a_mean_gets_students_interval():
    values = np.random.default_rng(0).uniform(size=30)
    below, above = Estimate.mean(values, np.ones(30)).reach()
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (values.mean() - below, values.mean() + above) == pytest.approx(expected)


def test_a_ratio_ends_where_the_t_test_starts_to_reject():
    total, starts = np.random.default_rng(0).uniform(size=(2, 30))
    estimate = Estimate.mean(total, starts)
    below, above = estimate.reach()
    for end in (estimate.value - below, estimate.value + above):
        assert abs(stats.ttest_1samp(total - end * starts, 0)[0]) == pytest.approx(
            estimate.quantile
        )
    assert above > 1.1 * below


def test_a_randomised_log_needs_no_allowance():
    result = calls(offers())
    assert widened_by(result) == set()
    assert not result["held_back"]


def test_cross_fitting():
    result = natac.fit(offers().drop("age"), one_step=True).result
    assert widened_by(result) == {"cross_fitting"}


def test_the_noises_add_in_squares_and_each_bias_moves_one_end():
    estimate = Estimate.mean(np.random.default_rng(0).normal(size=50), np.ones(50))
    terms = Terms(sampling=estimate.margin, unseen=4 * estimate.margin)
    noise = 17**0.5 * estimate.margin
    assert terms.reach(estimate) == pytest.approx([noise, noise])
    biased = terms._replace(bias=1, imbalance=-2, refit=4)
    assert biased.reach(estimate) == pytest.approx([noise + 1, noise + 6])


def test_models_that_are_still_learning_a_cause_get_an_allowance_on_its_side():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 6))
    cause = np.sin(2.5 * x).sum(axis=1)
    action = rng.random(2000) < 0.5 + 0.4 * np.tanh(cause)
    log = pl.DataFrame(x).with_columns(action=action, reward=rng.normal(cause, 0.3))
    for sign in (1, -1):
        result = natac.score(log, always=sign > 0, one_step=True)
        assert sign * result["widening"]["bias"] > result["widening"]["sampling"]
        assert result["gain"]["low"] < 0 < result["gain"]["high"]


def test_a_wild_quarter_adds_little():
    rng, ones = np.random.default_rng(0), np.ones(100)
    scores = rng.normal(size=100)
    steady, wild = (
        bias(Estimate.mean(scores, ones), Estimate.mean(scores + 0.3 + noise - noise.mean(), ones))
        for noise in rng.normal(size=(2, 100)) * [[0.1], [30]]
    )
    assert wild < 0.03 < 0.29 < steady < 0.3


def test_a_pilot_that_by_luck_has_no_rare_loss_is_no_win():
    pilot, row = np.arange(3000) < 120, np.arange(3000)
    log = pl.DataFrame({"action": pilot, "reward": 1.0 * (pilot | (row % 60 > 0))})
    log = log.with_columns(propensity=np.where(pilot, 0.04, 0.96))
    result = natac.score(log, always=True, one_step=True)
    assert result["gain"]["value"] > result["widening"]["sampling"]
    assert result["verdict"] == "undecided"


def test_rows_past_the_models_sample_are_still_scored(monkeypatch):
    log = offers(12_000).drop("propensity")
    whole = calls(log)
    monkeypatch.setattr(bench, "SAMPLE_ROWS", 3000)
    sampled = calls(log)
    assert sampled["logged"]["value"] == pytest.approx(log["reward"].mean())
    assert sampled["widening"]["sampling"] == pytest.approx(whole["widening"]["sampling"], rel=0.1)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("cause", ["plan", "age"])
def test_unseen_choices_widen_and_hold_back_and_name_their_column(cause, given):
    log = offers().select(cause, "action")
    exempt = pl.col("plan") == "Basic" if cause == "plan" else pl.col("age") < 45
    action = pl.when(exempt | (pl.col("action") != "call")).then(pl.lit("none")).otherwise("action")
    chance = pl.when(exempt).then(1).when(action == "call").then(1 / 3).otherwise(2 / 3)
    log = log.with_columns(action=action, **({"propensity": chance} if given else {}))
    result = calls(
        log.with_columns(reward=offers()["reward"] / 9 + 5 * (log["action"] == "call").cast(int))
    )
    assert widened_by(result) == {"unseen"}
    assert result["verdict"] == "undecided"
    assert repr(cause) in result["held_back"]
    assert result["thin_share"] == pytest.approx(0.5, abs=0.07)


def test_wrong_propensities_hold_back_and_name_their_column():
    rng = np.random.default_rng(0)
    age, height = rng.normal(size=(2, 4000))
    chance = np.where(age > 0, 0.75, 0.25)
    call = rng.random(4000) < chance
    log = pl.DataFrame({"height": height, "age": age, "action": np.where(call, "call", "none")})
    log = log.with_columns(reward=rng.normal(call))
    wrong = calls(log.with_columns(propensity=0.5))
    assert wrong["gain"]["low"] > 0
    assert wrong["verdict"] == "undecided"
    assert "'age' still predicts the action" in wrong["held_back"]
    assert any(wrong["held_back"] in note for note in wrong["notes"])
    right = calls(log.with_columns(propensity=np.where(call, chance, 1 - chance)))
    assert right["verdict"] == "better"


def delayed(delay, place, episodes=4000, steps=8):
    """An action pays 1 now and costs 2 after `delay` steps, which the state does not remember."""
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=(episodes, steps))
    owed = sum(np.pad(action, ((0, 0), (late, 0)))[:, :steps] for late in delay) / len(delay)
    reward = rng.normal(action - 2 * owed, 0.1)
    state = rng.normal(size=action.size) if place else np.zeros(action.size, int)
    columns = {"action": action.ravel(), "reward": reward.ravel(), "state": state}
    return pl.DataFrame(columns).with_columns(
        episode=np.arange(action.size) // steps, propensity=0.5
    )


@pytest.fixture
def past_actions_unnoticed(monkeypatch):
    monkeypatch.setattr(carry_over, "CARRY_Z", np.inf)


def test_the_window_grows_to_see_a_cost_that_the_state_forgets(past_actions_unnoticed):
    result = natac.score(delayed([1], place=False), always=1, gamma=1)
    assert result["window"] == 3
    assert result["gain"]["low"] < 0.5 * (8 - 2 * 7) < result["gain"]["high"] < 0


def test_an_estimate_that_does_not_settle_is_held_back(past_actions_unnoticed):
    result = natac.score(delayed([1, 2, 3, 4, 5], place=True, episodes=3000), always=1, gamma=1)
    assert result["verdict"] == "undecided"
    assert "does not settle" in result["held_back"]


def test_a_model_that_misjudges_episodes_lengths_sees_no_gain():
    """Episodes last 2 steps or 30, where the counted model has them end at a steady rate."""
    rng = np.random.default_rng(0)
    lengths = np.where(np.arange(3000) % 20, 2, 30)
    episode = np.repeat(np.arange(3000), lengths)
    log = pl.DataFrame({"episode": episode, "action": rng.integers(2, size=len(episode))})
    result = natac.score(log.with_columns(reward=1.0), always=1, gamma=0.9)
    assert result["verdict"] == "undecided"


def test_rounding_is_no_gain():
    rng = np.random.default_rng(0)
    log = pl.DataFrame({"episode": np.arange(3000) // 5, "action": rng.integers(2, size=3000)})
    result = natac.score(log.with_columns(reward=-0.1), always=1, gamma=1)
    assert result["gain"]["value"] > 0
    assert widened_by(result) >= {"rounding"}
    assert result["verdict"] == "undecided"


def test_a_solve_that_did_not_converge_holds_the_verdict_back(monkeypatch):
    log = offers().drop("age").with_columns(episode=np.arange(3000) // 2)
    monkeypatch.setattr(counted, "DIRECT_STATES", 0)
    assert natac.score(log, always="discount")["held_back"] is None
    monkeypatch.setattr(counted, "gmres", lambda system, target, **_: (target, 100))
    assert "did not converge" in natac.score(log, always="discount")["held_back"]


def test_outcomes_without_noise_do_not_look_unsettled():
    first, second = np.random.default_rng(0).integers(2, size=(2, 300))
    columns = {"state": (0 * first, 1 + first), "action": (first, second)}
    columns["reward"] = 1 - first, 5 * first * second
    log = pl.DataFrame({name: np.column_stack(x).ravel() for name, x in columns.items()})
    result = natac.fit(log.with_columns(episode=np.arange(600) // 2)).result
    assert (result["verdict"], result["window"]) == ("better", 1)


def test_propensities_of_the_wrong_action_give_no_verdict_and_those_of_units_do():
    rng, village = np.random.default_rng(0), np.arange(2000) % 40
    action = 1 * (village < 25)
    log = pl.DataFrame({"village": village, "action": action, "reward": rng.normal(action)})
    drawn_once = natac.score(
        log.with_columns(propensity=0.5), one_step=True, always=1, unit="village"
    )
    assert drawn_once["verdict"] == "better"
    wrong = natac.score(log.drop("village").with_columns(propensity=0.375), one_step=True, always=1)
    assert wrong["verdict"] == "undecided" and "propensities disagree" in wrong["held_back"]
