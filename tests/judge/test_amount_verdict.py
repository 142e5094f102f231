"""The verdict where the action is an amount, against closed forms."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import natac
from natac.judge.amounts.density import Density
from natac.judge.cells import Cells
from natac.judge.drift import slow_drift
from natac.models.stack import Examples

from support import read_log

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
OPTIONS = {"amount": True, "one_step": True}


def best(frame):
    return 10 + 4 * np.asarray(frame["x"])


def peaked(x, amount):
    return 3 * x - (amount - 10 - 4 * x) ** 2


def doses(slope=2.0, spread=1.5, effect=peaked, rows=3000, noise=0.5):
    """x is uniform on ±1, and the logger gives 10 + slope·x, give or take."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, rows)
    amount = 10 + slope * x + spread * rng.normal(size=rows)
    reward = effect(x, amount) + noise * rng.normal(size=rows)
    return pl.DataFrame({"x": x, "other": rng.random(rows), "action": amount, "reward": reward})


def holds(interval, truth):
    return interval["low"] <= truth <= interval["high"]


def test_a_real_gain_is_found_and_a_column_is_judged_as_its_function_is():
    log = doses()
    result = natac.score(log, policy=best, **OPTIONS)
    assert result["verdict"] == "better"
    assert holds(result["gain"], 1.5**2 + 2**2 / 3)
    assert result["gain"]["low"] > 2.8
    assert result["single_action"]["action"] == pytest.approx(10, abs=1)
    proposed = natac.score(log.with_columns(advice=best(log)), proposed="advice", **OPTIONS)
    assert proposed["gain"]["value"] == pytest.approx(result["gain"]["value"], abs=0.1)


def test_an_amount_between_levels_is_judged_as_itself():
    log = doses(effect=lambda x, amount: 5 * amount + x, slope=0.5, noise=0.1)
    result = natac.score(log, always="10,62", **OPTIONS)
    assert result["always"] == 10.62
    assert result["policy"]["value"] == pytest.approx(53.1, abs=0.06)
    assert holds(result["policy"], 53.1)


def test_a_fine_logger_beats_its_own_rounding():
    log = doses(slope=4, spread=0.2, noise=0.05)
    result = natac.score(log, policy=lambda frame: np.round(best(frame) / 0.8) * 0.8, **OPTIONS)
    assert result["verdict"] == "worse"
    assert holds(result["gain"], 0.2**2 - 0.8**2 / 12)


def test_a_logger_that_never_varies_is_not_matched_by_a_fit(tmp_path):
    result = natac.fit(doses(slope=4, spread=0, rows=1500), out=tmp_path / "run", **OPTIONS).result
    assert result["verdict"] == "undecided"
    assert "barely has" in result["held_back"]


def test_a_jump_at_the_policys_own_amount_is_no_win():
    log = doses(slope=0, effect=lambda x, amount: 2 * amount * (amount < 11) + 14 * (amount >= 11))
    result = natac.score(log, always=11, **OPTIONS)
    assert result["verdict"] != "better"
    assert holds(result["policy"], 14)


def test_a_point_mass_stands_for_itself_and_a_hole_for_nothing():
    log = doses(slope=0.5, spread=1, rows=1500)
    none = pl.col("other") < 0.2 + 0.15 * pl.col("x")
    log = log.with_columns(action=~none * pl.col("action"), reward=pl.col("x") + 1.0 * none)
    options = OPTIONS | {"state": "x"}
    assert natac.score(log, always=0, **options)["policy"]["value"] == pytest.approx(1, abs=0.07)
    for never_logged in (3, 30):
        assert "100% of" in natac.score(log, always=never_logged, **options)["held_back"]


def test_a_dose_that_pays_a_step_later_is_valued():
    rng, episodes = np.random.default_rng(0), 1200
    x = rng.uniform(-1, 1, episodes)
    first, second = 10 + x + rng.normal(size=episodes), 10 + rng.normal(size=episodes)
    columns = {
        "episode": np.tile(np.arange(episodes), 2),
        "x": np.append(x, first - 10 + x),
        "action": np.append(first, second),
        "reward": np.append(0 * x, first - 10 + x) + 0.2 * rng.normal(size=2 * episodes),
    }
    result = natac.score(pl.DataFrame(columns), always=10.8, amount=True, gamma=1)
    assert result["verdict"] == "better"
    assert holds(result["gain"], 0.8)


def test_price_points_are_judged_as_labels_and_nothing_between_them_is():
    log = doses(rows=600).with_columns((pl.col("action") / 5).round() * 5)
    as_labels = natac.score(log, always=10, one_step=True)
    assert natac.score(log, always="10.0", **OPTIONS)["gain"] == as_labels["gain"]
    with pytest.raises(natac.NatacError, match=r"gives 12\.5, but the log has only .*5, 10, 15"):
        natac.score(log, always=12.5, **OPTIONS)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"always": "1,250"}, "one amount"),
        ({"always": "high"}, "one amount"),
        ({"policy": lambda frame: "high"}, "one number for each row"),
        ({"policy": lambda frame: np.ones((len(frame), 10)) / 10}, "one number for each row"),
    ],
)
def test_what_is_no_amount_is_refused(given, message):
    with pytest.raises(natac.NatacError, match=message):
        natac.score(doses(rows=100), **given, **OPTIONS)


def test_the_loggers_model_finds_its_distribution():
    log = doses(rows=6000)
    x, amounts = log["x"].to_numpy(), log["action"].to_numpy()
    cells = Cells(amounts)
    density = Density(Examples.of(np.c_[x**0, x], np.arange(len(x)) % 5), amounts, cells)
    states = np.array([[1, -0.8], [1, 0], [1, 0.8]])
    chances = density(density.usual(states))
    for limit in (8, 10, 11.5):
        below = chances[:, cells.centres < cells.place(np.array(limit))].sum(axis=1)
        assert below == pytest.approx(norm.cdf(limit, 10 + 2 * states[:, 1], 1.5), abs=0.04)


def tank(kept, pushed=1.0, episodes=100, steps=150):
    """Each step keeps a share of the level, and adds the amount and as much noise."""
    rng = np.random.default_rng(0)
    amount, noise = rng.normal(size=(2, episodes, steps + 100))
    level = lfilter([0, 1], [1, -kept], pushed * amount + noise)
    columns = {"level": level, "action": amount, "reward": level + noise}
    episode = np.repeat(np.arange(episodes), steps)
    return pl.DataFrame(
        {name: x[:, 100:].ravel() for name, x in columns.items()} | {"episode": episode}
    )


@pytest.mark.parametrize(
    ("kept", "pushed", "gamma", "drifts"),
    [(0.97, 1, 0.99, True), (0.7, 1, 0.99, False), (0.97, 0, 0.99, False), (0.97, 1, 0.8, False)],
)
def test_drift_is_measured_where_the_amount_moves_a_slow_state(kept, pushed, gamma, drifts):
    opened, rows, _ = read_log(tank(kept, pushed), amount=True)
    highest, shares = opened.log.amounts[-1], np.eye(opened.log.actions)[[-1] * len(rows)]
    settles_at = highest / (1 - kept) / np.sqrt(2 / (1 - kept**2))
    found = slow_drift(opened.log, rows, shares, gamma)
    assert found == pytest.approx(settles_at * drifts, rel=0.25)


def test_amounts_that_add_up_for_long_hold_the_verdict_back():
    result = natac.score(tank(0.99, episodes=20, steps=100), always=0.5, amount=True)
    assert "changes add up" in result["held_back"]
